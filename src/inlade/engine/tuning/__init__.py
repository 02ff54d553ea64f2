"""`inlade tune`: timing dry runs, whose jobs and sets have processes of their own as in a real run."""
