"""Long-running tasks, and the runner that executes them in a subprocess."""
