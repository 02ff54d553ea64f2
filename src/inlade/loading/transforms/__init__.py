"""Changes a feed's rows before they are mapped, by splitting them or by Python hooks."""
