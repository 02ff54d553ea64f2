"""The working set: stored rows held in memory, changed there line by line, and written in bulk.

A look-up never waits for the database. It takes what it has not fetched to be absent, and notes the doubt.
`WorkingSet.settle` then asks about all doubts at once; if one was wrong, the lines are run again.
"""
