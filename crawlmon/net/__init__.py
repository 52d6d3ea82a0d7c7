"""HTTP clients, rate limiting and port binding."""
