"""The cases of a cohort as matrices, one for each input."""
