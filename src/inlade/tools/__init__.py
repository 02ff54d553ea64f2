"""The commands that examine a project, or write one, and load nothing."""
