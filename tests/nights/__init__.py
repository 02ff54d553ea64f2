"""A year of nightly loads, with mishaps among them. `make nights` plays it."""
