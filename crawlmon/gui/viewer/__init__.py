"""The text viewer, and its rendering of Markdown, JSON and diffs."""
