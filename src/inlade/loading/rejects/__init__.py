"""Reports an import's rejects, and keeps those of incremental loads open until they are settled."""
