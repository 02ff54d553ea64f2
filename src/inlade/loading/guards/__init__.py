"""Guards compare a load with the import's last one, and stop it if it looks wrong."""
