"""The dialogs for sources, crawls and settings."""
