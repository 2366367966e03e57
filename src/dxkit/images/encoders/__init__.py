"""Turning images into vectors with a pre-trained network."""
