"""The record of past runs."""
