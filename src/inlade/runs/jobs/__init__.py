"""Doing one job of a plan. A worker's helper calls this, and so does the inline executor."""
