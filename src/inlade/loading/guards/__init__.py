"""Holding a load against the import's last one, and stopping it if it looks wrong."""
