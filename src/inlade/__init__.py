"""Load feeds into the tables that an application already owns."""
