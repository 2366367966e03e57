"""Why a model says what it says: maps, typicality, importance and contributions."""
