"""Workers: processes that take a run's jobs from the state database, so that runs survive a crash."""
