"""The lake keeps feeds as they were sent, in numbered, staged versions."""
