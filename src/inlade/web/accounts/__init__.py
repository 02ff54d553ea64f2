"""Who may use the console, and the record of what they did."""
