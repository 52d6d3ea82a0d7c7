"""Pure functions and small helpers that depend only on `model`."""
