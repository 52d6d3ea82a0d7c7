"""The content of stored pages: decoding and text metrics."""
