"""Works out a plan's jobs and their order, as frozen values that `explain` and `run` share."""
