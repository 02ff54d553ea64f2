"""A schema and a binding, proposed from ImpEx files alone."""
