"""Validating and running a study; its folder; the model and its file."""
