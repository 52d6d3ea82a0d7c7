"""The desktop GUI. The only package that imports Qt."""
