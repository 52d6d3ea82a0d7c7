"""The site audit: the link graph of a crawl, its findings, and their changes since the previous crawl."""
