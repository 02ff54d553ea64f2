"""The shop, feeds and project of `inlade demo`."""
