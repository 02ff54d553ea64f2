"""The state database, which holds the run history, the jobs of plans, schedules and the console's users."""

HEAD = "0008"  # the revision of `schema`
