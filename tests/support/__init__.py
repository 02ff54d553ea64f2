"""Servers and databases that the tests and the benchmark set up for themselves."""
