"""The public webhook endpoint: tunnels to the receiver, and reachability checks."""
