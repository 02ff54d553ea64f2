"""Times Inlade beside other ways of loading a feed. Run it with `make bench`."""
