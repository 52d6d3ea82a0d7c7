"""The delivery log, its detail view and replay."""
