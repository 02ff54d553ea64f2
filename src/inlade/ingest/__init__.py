"""Extracts feeds from their sources into the lake."""
