"""Serves the console and the REST API over HTTP."""
