"""The page table, the page preview and search results."""
