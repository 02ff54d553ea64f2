"""`inlade init`, which proposes a project."""
