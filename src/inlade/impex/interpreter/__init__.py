"""Running compiled lines: in windows that are each written in bulk, and in passes."""
