"""The page for one patient at a time, and its JSON API."""
