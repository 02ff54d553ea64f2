"""Loads documents: records with lists of children."""
