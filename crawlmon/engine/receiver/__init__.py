"""The HTTP server that receives, verifies and stores webhook deliveries."""
