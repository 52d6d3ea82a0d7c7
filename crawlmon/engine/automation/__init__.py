"""The engine components that work unattended."""
