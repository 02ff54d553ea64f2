"""A project of one connection, `db`, written for a test."""

from textwrap import dedent, indent

import inlade


class Workshop:
    def __init__(self, db, write):
        self.db = db
        self.write = write

    def define(self, imports, hooks="", rest=""):
        self.write("hooks.py", "from inlade import Reject\n" + dedent(hooks))
        head = f"version: 1\nconnections: {{db: '{self.db.url}'}}\n{dedent(rest)}\nimports:\n"
        self.project = inlade.Project.open(self.write("inlade.yaml", head + indent(dedent(imports), "  ")))

    def one(self, table, options="", hooks=""):
        """An import named `it`, from feed.csv."""
        self.define(f"it:\n  from: feed.csv\n  into: db.{table}\n{indent(dedent(options), '  ')}", hooks)

    def run(self, feed, **options):
        self.write("feed.csv", feed)
        (result,) = self.project.run("it", **options).imports
        return result
