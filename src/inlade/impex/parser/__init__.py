"""ImpEx text to values. Knows no database."""
