"""Delivery to systems outside crawlmon: notification services and the user's commands."""
