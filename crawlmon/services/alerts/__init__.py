"""Alerts: their channels, the incidents and change summaries that cause them, and their delivery."""
