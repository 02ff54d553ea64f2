"""A worker's project as it is now, and as it was before edits, for as long as runs need that."""

from collections.abc import Container

from inlade.engine.helpers import Briefing, Helpers


class Editions:
    """Any thread may read. The worker's own changes them, while it has the state's lock."""

    def __init__(self, briefing: Briefing) -> None:
        self.current = briefing
        self.helpers = {briefing.fingerprint: Helpers(briefing)}  # the oldest first
        self.offered: Helpers | None = None

    @property
    def former(self) -> list[str]:
        return [each for each in self.helpers if each != self.current.fingerprint]

    def renew(self, needed: Container[str]) -> None:
        """Take up the edition that is offered, and drop those that are no longer needed."""
        before, offered = self.helpers, self.offered
        self.current = offered.briefing if offered else self.current
        own = self.current.fingerprint
        kept = {name: each for name, each in before.items() if name in needed and name != own}
        self.helpers = kept | {own: offered or before[own]}
        if offered:
            self.offered = None
        for each in set(before.values()) - set(self.helpers.values()):
            each.close()
