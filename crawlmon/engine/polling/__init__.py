"""Polling of provider APIs for pages, job status and undiscovered jobs."""
