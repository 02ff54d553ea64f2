"""Reads YAML into checked values, and reports each problem with its line."""
