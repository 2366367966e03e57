"""Nested cross-validation, heads, stacking, calibration and conformal sets."""
