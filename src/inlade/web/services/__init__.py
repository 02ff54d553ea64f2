"""What the console shows and does, whichever way it is asked."""
