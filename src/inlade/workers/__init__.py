"""Runs that outlive their processes: jobs in the state database, and the workers that do them."""
