"""Import sets: shares of a feed's rows, each of which any thread or worker can map."""
