"""Simulates Firecrawl, based on its server source and documentation."""
