"""Sends webhooks and email about runs that have failed, recovered or are late."""
