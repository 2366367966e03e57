"""Training an encoder on images. Importing anything here loads torch."""
