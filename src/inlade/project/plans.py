"""The entries of `plans`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self, cast

from pydantic import BeforeValidator, ValidationInfo, field_validator, model_validator

from inlade.model.plans import Group, Member, PlanDefinition, PlanHook, SqlHook
from inlade.model.sources import Load
from inlade.project import values
from inlade.project.definitions import Place, Problem, Runnable
from inlade.project.document import Tree
from inlade.project.selecting import meant_by, selectors
from inlade.project.shapes import ClashError, Entry, OrShort, Shape, about, problem_at, short_for
from inlade.project.values import STRING, Flag, Names, Positive, ReadBy, Seconds, Text, at_least, one_of
from inlade.project.wording import advice, named

LoadType = Annotated[Load, one_of(Load)]


def _context(info: ValidationInfo) -> tuple[Entry, Mapping[str, Runnable]]:
    return cast(tuple[Entry, Mapping[str, Runnable]], info.context)


def _filled_list(value: Tree) -> list[Tree]:
    if value == []:
        raise ValueError("is an empty list.")
    return values.items(value)


class SqlHookShape(Shape):
    """SQL to run in one transaction."""

    sql: Text = about("One or more statements; for `when`, a query that gives true or false.", ...)
    connection: Text = about("The connection to run it on.", ...)

    @field_validator("connection")
    @classmethod
    def _check_connection(cls, name: str, info: ValidationInfo) -> str:
        _context(info)[0].require_declared("connection", name)
        return name


# In its short form it is MODULE:FUNCTION, and stays text.
AnyHook = Annotated[SqlHookShape, OrShort(lambda value, _: values.hook(value), STRING)]


class MemberShape(Shape):
    """Imports of a plan."""

    import_: Text = about("A name, a pattern or tag:NAME.", ..., alias="import")
    load: LoadType | None = about("The load type of these imports.")

    @field_validator("import_")
    @classmethod
    def _check_selector(cls, selector: str, info: ValidationInfo) -> str:
        entry, runnable = _context(info)
        # An import that has a problem of its own is not among the runnable ones.
        declared = entry.declared["imports"]
        may_be_faulty = selector in declared or (
            len(declared) > len(runnable) and not selector.isidentifier()
        )
        if selector in entry.declared["plans"]:
            raise ValueError(f"names the plan {selector}. To run one after another, use `schedule.after`.")
        if not meant_by(selector, runnable) and not may_be_faulty:
            raise ValueError(
                f"finds no import for {named(selector)}. {advice(selector, selectors(runnable))}"
            )
        return selector


Members = Annotated[list[Annotated[MemberShape, short_for("import", STRING)]], BeforeValidator(_filled_list)]


class GroupShape(Shape):
    """Imports that end before the next group starts."""

    imports: Members = about("Names, patterns and tags.", ...)
    name: Text | None = about("What reports call the group. Default: its number.")
    atomic: Flag = about("Commit the group's imports as one.", False)
    load: LoadType | None = about("The load type of the group's imports.")


class ScheduleShape(Shape):
    """When the plan starts by itself."""

    after: Text = about("The plan that this one follows.", ...)
    active: Flag = about("False switches the schedule off.", True)

    @field_validator("after")
    @classmethod
    def _check_parent(cls, name: str, info: ValidationInfo) -> str:
        _context(info)[0].require_declared("plan", name, "after")
        return name


_GROUP = short_for("imports", {"type": ["array", "string"]})


class PlanShape(Shape):
    """Imports that run together, in an order that is worked out."""

    imports: Members | None = about("Names, patterns and tags.")
    groups: Annotated[list[Annotated[GroupShape, _GROUP]], BeforeValidator(_filled_list)] | None = about(
        "In place of `imports`: lists of them, which run in sequence."
    )
    atomic: Flag = about("Commit each group's imports as one.", False)
    load: LoadType | None = about("The load type of the plan's imports.")
    threads: Positive = about("How many jobs run at once.", PlanDefinition.threads)
    timeout: Seconds = about("How long a run may take.", PlanDefinition.timeout)
    retries: Annotated[int, at_least(0)] = about(
        "How often a job is tried again after a fault that may pass.", PlanDefinition.retries
    )
    memory_limit: Annotated[str, ReadBy(values.size, STRING)] = about(
        "For each job whose import states none.", PlanDefinition.memory_limit
    )
    exclusive: Names = about("Plans that share one of these names take turns.", ())
    when: AnyHook | None = about("The run is skipped unless this gives true.")
    before: AnyHook | None = about("Runs before the first import.")
    after_group: AnyHook | None = about("Runs as each group ends.")
    after: AnyHook | None = about("Runs once, after the last job, unless one has failed.")
    on_event: values.Hook | None = about("MODULE:FUNCTION to call as each set, import, group and run ends.")
    schedule: ScheduleShape | None = about("When the plan starts by itself.")

    @model_validator(mode="after")
    def _check_members(self, info: ValidationInfo) -> Self:
        if self.imports and self.groups:
            raise ClashError("groups", "cannot go with `imports`. Keep one of them.")
        if not self.imports and not self.groups:
            raise ValueError("needs `imports` or `groups`.")
        names = [group.name for group in self.pooled(_context(info)[1])]
        if len(set(names)) < len(names):
            raise ClashError("groups", "has two groups of one name.")
        return self

    def pooled(self, runnable: Mapping[str, Runnable]) -> list[Group]:
        """An import belongs to the group that names it or, failing that, to the first that matches it."""
        shapes = self.groups or [GroupShape.model_construct(imports=self.imports or [])]
        listed = [(at, item) for at, shape in enumerate(shapes) for item in shape.imports]
        owners: dict[str, tuple[int, MemberShape]] = {}
        for at, item in sorted(listed, key=lambda each: each[1].import_ not in runnable):
            for name in meant_by(item.import_, runnable):
                if owners.setdefault(name, (at, item))[0] != at and item.import_ == name:
                    raise ClashError("groups", f"names {name} in two groups. A run loads an import once.")
        groups = []
        for at, shape in enumerate(shapes):
            names = dict.fromkeys(name for item in shape.imports for name in meant_by(item.import_, runnable))
            members = tuple(
                Member(name, owners[name][1].load or shape.load or self.load)
                for name in sorted(names, key=lambda name: runnable[name].order)
                if owners[name][0] == at
            )
            is_atomic = shape.atomic if shape.given("atomic") else self.atomic
            groups.append(Group(members, shape.name or str(at + 1), is_atomic))
        return groups


def read_plan(entry: Entry, runnable: Mapping[str, Runnable]) -> PlanDefinition:
    shape = PlanShape.model_validate(entry.tree, context=(entry, runnable))

    def hook(given: Any) -> PlanHook | None:
        return SqlHook(given.sql, given.connection) if isinstance(given, SqlHookShape) else entry.hook(given)

    return PlanDefinition(
        name=entry.keys[-1],
        groups=tuple(shape.pooled(runnable)),
        threads=shape.threads,
        timeout=shape.timeout,
        retries=shape.retries,
        exclusive=shape.exclusive,
        memory_limit=shape.memory_limit,
        when=hook(shape.when),
        before=hook(shape.before),
        after_group=hook(shape.after_group),
        after=hook(shape.after),
        on_event=hook(shape.on_event),
        parent=shape.schedule.after if shape.schedule and shape.schedule.active else None,
    )


def unknown_needs(runnable: Mapping[str, Runnable], entries: Sequence[Entry]) -> Iterator[Problem]:
    for entry in entries:
        section, name = entry.keys
        for need in runnable[name].needs if section == "imports" and name in runnable else ():
            if need not in entry.declared["imports"] and not meant_by(need, runnable):
                message = f"finds no import for {named(need)}. {advice(need, selectors(runnable))}"
                yield problem_at(entry.document, (*entry.keys, "needs"), message)


def circular_plans(plans: Mapping[str, PlanDefinition], places: Mapping[str, Place]) -> Iterator[Problem]:
    for name in plans:
        way = [name]
        while way[-1] in plans and (parent := plans[way[-1]].parent) and parent not in way[1:]:
            way.append(parent)
        if len(way) > 1 and way[-1] == name == min(way):
            yield Problem(places[name], f"Plans follow each other in a cycle: {' after '.join(way)}.")
