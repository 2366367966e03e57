"""Looking for the wrong reasons for which a model can score well."""
