"""Webhooks and email about runs that failed, recovered or are late."""
