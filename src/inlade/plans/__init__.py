"""From a plan's imports to its jobs and their order: frozen values, which `explain` and `run` share."""
