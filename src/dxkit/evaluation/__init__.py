"""Scoring predictions by patient."""
