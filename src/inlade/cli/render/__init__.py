"""Renders results as text for a terminal."""
