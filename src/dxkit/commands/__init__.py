"""A module for each command, whose function the library exports under the same name."""
