"""Validates each section of the project file in a module of its own."""
