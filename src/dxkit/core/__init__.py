"""What every other package stands on: settings, splits, metrics, errors and parallel work."""
