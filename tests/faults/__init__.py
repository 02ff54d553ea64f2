"""Seeded rounds of one plan on two workers, each with a fault. See docs/reference/guarantees.md."""
