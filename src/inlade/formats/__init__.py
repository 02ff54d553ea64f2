"""The readers of file formats, each of which turns bytes into a feed."""
