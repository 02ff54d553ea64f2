"""The commands, grouped by subject. Each imports the engine only when it runs, to keep `--help` quick."""
