"""Classifiers on a matrix, and the plain arrays that they leave behind."""
