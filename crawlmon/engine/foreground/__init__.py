"""Blocking waits for the CLI and the API. With no engine running, the calling process does its work."""
