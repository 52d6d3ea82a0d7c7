"""The summary of one crawl: progress, metrics and timeline."""
