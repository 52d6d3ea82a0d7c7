"""Application lifecycle: the tray, notifications, the single instance lock and garbage collection."""
