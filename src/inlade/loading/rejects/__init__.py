"""Reports an import's rejects, and keeps those of increments until they are settled."""
