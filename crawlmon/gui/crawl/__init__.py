"""The overview and the tabs of one crawl."""
