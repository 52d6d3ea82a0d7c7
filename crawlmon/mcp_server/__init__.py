"""A read-only MCP server over the Python API."""
