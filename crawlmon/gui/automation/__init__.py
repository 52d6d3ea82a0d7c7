"""The panel of a site's actions, and its dialog."""
