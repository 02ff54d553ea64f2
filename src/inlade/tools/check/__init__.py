"""`inlade check`: checks a project against its databases and its feeds' headers, and writes nothing."""
