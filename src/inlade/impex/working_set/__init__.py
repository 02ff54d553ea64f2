"""Holds stored rows in memory, changes them there line by line, and writes the result in bulk.

A look-up never waits for the database. It assumes that a row which has not been fetched is absent, and
notes the key. `WorkingSet.verify_assumptions` then checks all such keys at once. If an assumption was
wrong, the lines are run again.
"""
