"""The Audit tab: issues, their findings, and the pages that link to each finding."""
