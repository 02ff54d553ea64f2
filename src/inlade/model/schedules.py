"""When plans start by themselves, as whom they run, and who is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from inlade.model.plans import PlanHook
from inlade.model.sources import Load
from inlade.model.timing import Timing
from inlade.model.urls import Access

SOURCE_PREFIX = "source:"  # with a source's name, it stands wherever a plan's name does
STILL_RUNNING = "was still going on."  # how the reason ends, for a tick that is skipped so


class CatchUp(StrEnum):
    ONE = "one"
    ALL = "all"
    NONE = "none"


class Completion(StrEnum):
    """How it is known that the sender has finished a file."""

    SETTLED = "settled"
    MARKER = "marker"
    RENAMED = "renamed"


@dataclass(frozen=True)
class After:
    plan: str
    is_always: bool = False


@dataclass(frozen=True)
class Route:
    pattern: str
    imports: tuple[str, ...]
    priority: int = 0
    is_implied: bool = False  # by the `from` of its imports


@dataclass(frozen=True)
class Watch:
    folder: str  # an absolute path, or a public URL
    routes: tuple[Route, ...]
    completion: Completion = Completion.SETTLED
    marker: str = ".done"
    settle: float = 5
    wait: float = 600  # how long an unfinished file that no longer grows holds up later ones
    access: Access = field(default_factory=Access)

    @property
    def imports(self) -> set[str]:
        return {name for route in self.routes for name in route.imports}


@dataclass(frozen=True)
class Schedule:
    plan: str
    rule: Timing | After | Watch
    text: str  # the rule, in words
    timezone: str = "UTC"
    is_active: bool = True
    load: Load | None = None
    alias: str | None = None
    when: PlanHook | None = None
    run_as: str | None = None
    catch_up: CatchUp = CatchUp.ONE

    @property
    def key(self) -> str:
        """A schedule whose key changes counts as a new one."""
        alias = self.alias and f"alias {self.alias}"
        return ", ".join(filter(None, [f"{self.plan}: {self.text}", self.load, alias]))


@dataclass(frozen=True)
class Login:
    """An identity, on one connection."""

    user: str | None = None
    password: str | None = field(default=None, repr=False)
    role: str | None = None


class Occasion(StrEnum):
    FAILURE = "failure"
    REJECTS = "rejects"
    RECOVERY = "recovery"
    LATE = "late"
    TROUBLE = "trouble"  # a broken edit of the project, or a hot folder that needs a look


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Email:
    server: str = field(repr=False)
    sender: str
    recipients: tuple[str, ...]
