"""Loads one import, from its feed to its table. Start with `pipeline`."""
