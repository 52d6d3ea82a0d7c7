"""The main window and its toolbar, status bar, banners, sidebar and actions."""
