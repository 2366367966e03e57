"""Where in an image the model found its evidence."""
