"""Changes to a feed's rows before they are mapped: splitting, and Python hooks."""
