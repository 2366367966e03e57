"""Performance against the number of labels."""
