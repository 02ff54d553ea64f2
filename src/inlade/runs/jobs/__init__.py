"""Does one job of a plan, on a worker or on the inline executor."""
