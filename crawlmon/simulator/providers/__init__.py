"""One simulator for each provider."""
