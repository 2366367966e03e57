"""What an encoder sees of a case: an image, its anatomy, glomeruli or slices of a scan."""
