"""Turning pictures into vectors with a pre-trained network."""
