"""Forwards to `inlade.model.arrays`."""

from inlade.model.arrays import integers, strings, whole

optional_strings = strings

__all__ = ["integers", "optional_strings", "strings", "whole"]
