"""Training networks. Importing anything here loads torch."""
