"""Studies on built-in data."""
