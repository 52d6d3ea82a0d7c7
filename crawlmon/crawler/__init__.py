"""The built-in crawler. It writes to a job directory, which `providers.builtin` polls."""
