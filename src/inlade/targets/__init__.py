"""Reads and writes target databases, with one package for each behind `protocol.Target`."""
