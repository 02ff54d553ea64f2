"""ImpEx: the language, its binding to tables, and running its lines."""
