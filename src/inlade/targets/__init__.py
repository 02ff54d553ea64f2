"""One module a database, behind the protocol in `protocol`."""
