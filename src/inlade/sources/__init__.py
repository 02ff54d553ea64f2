"""Opens files, URLs and databases as feeds."""
