"""Divides a feed's rows into import sets, each of which any thread or worker can map."""
