"""Changes a feed's rows before they are mapped, by reshaping them or by Python hooks."""
