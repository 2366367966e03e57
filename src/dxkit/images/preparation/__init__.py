"""What an encoder sees of a case: a picture, its anatomy, glomeruli or slices of a scan."""
