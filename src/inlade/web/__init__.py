"""The console and the REST API, over HTTP."""
