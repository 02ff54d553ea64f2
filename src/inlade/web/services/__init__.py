"""Holds what the console shows and does, which the pages and the API share."""
