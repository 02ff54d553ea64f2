"""Hot folders, whose files are loaded as they arrive."""
