"""Training an encoder on pictures. Importing anything here loads torch."""
