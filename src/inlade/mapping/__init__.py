"""From staged rows to values of the target table."""
