"""The stock workload: one feed of stock levels, loaded three times into the same table."""
