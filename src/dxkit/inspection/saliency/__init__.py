"""Where in a picture the model found its evidence."""
