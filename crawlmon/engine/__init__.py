"""The long-running process: webhook receiver, poller, ingress and maintenance."""
