"""One module for each scenario, found by its name.

A module offers `METHODS`, each of which has a `name`, and `run(options)`, which returns Markdown.
"""
