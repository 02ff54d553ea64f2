"""One module a file format, each turning bytes into a feed."""
