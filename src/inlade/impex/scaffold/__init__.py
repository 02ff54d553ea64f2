"""Proposes a schema and a binding from ImpEx files alone."""
