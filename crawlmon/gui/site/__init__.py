"""The page of a site, and the dialog that edits one."""
