"""Runs imports: plans their jobs, does them, records the run, and undoes it."""
