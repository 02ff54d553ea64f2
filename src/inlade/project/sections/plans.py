"""Reads the entries of `plans`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Self, cast

from pydantic import BeforeValidator, ValidationInfo, field_validator, model_validator

from inlade.model.plans import Group, Member, PlanDefinition
from inlade.model.sources import Load
from inlade.project.definitions import Problem, ProjectImport, Runnable, Scheduling, selected_names, selectors
from inlade.project.sections.schedules import AnyHook, Schedules, plan_hook, schedules_of
from inlade.project.wording import did_you_mean, quoted_name
from inlade.project.yaml import values
from inlade.project.yaml.base_model import Entry, KeyConflictError, Shape, about, problem_at, short_for
from inlade.project.yaml.values import STRING, Flag, Names, Positive, ReadBy, Seconds, Text, at_least, one_of

LoadType = Annotated[Load, one_of(Load)]


class MemberShape(Shape):
    """Imports of a plan."""

    import_: Text = about("A name, a pattern or tag:NAME.", ..., alias="import")
    load: LoadType | None = about("The load type of these imports.")

    @field_validator("import_")
    @classmethod
    def _check_selector(cls, selector: str, info: ValidationInfo) -> str:
        entry = cast(Entry, info.context)
        runnable = entry.runnable
        # An import that has a problem of its own is not among the runnable ones.
        declared = entry.declared["imports"]
        may_be_faulty = selector in declared or (
            len(declared) > len(runnable) and not selector.isidentifier()
        )
        if selector in entry.declared["plans"]:
            raise ValueError(f"names the plan {selector}. To run one after another, use `schedule.after`.")
        if not selected_names(selector, runnable) and not may_be_faulty:
            raise ValueError(_finds_no_import(selector, runnable))
        return selector


Members = Annotated[
    list[Annotated[MemberShape, short_for("import", STRING)]], BeforeValidator(values.some_items)
]


class GroupShape(Shape):
    """Imports that end before the next group starts."""

    imports: Members = about("Names, patterns and tags.", ...)
    name: Text | None = about("What reports call the group. Default: its number.")
    atomic: Flag = about("Commit the group's imports as one.", False)
    load: LoadType | None = about("The load type of the group's imports.")


_GROUP = short_for("imports", {"type": ["array", "string"]})


class PlanShape(Shape):
    """Imports that run together, in an order that is worked out."""

    imports: Members | None = about("Names, patterns and tags.")
    groups: Annotated[list[Annotated[GroupShape, _GROUP]], BeforeValidator(values.some_items)] | None = about(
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
    schedule: Schedules = about("When the plan starts by itself; or a list of such schedules.", [])
    late_after: Seconds | None = about("Its feed is late once no run has read new data for so long.")

    @model_validator(mode="after")
    def _check_members(self, info: ValidationInfo) -> Self:
        if self.imports and self.groups:
            raise KeyConflictError("groups", "cannot go with `imports`. Keep one of them.")
        if not self.imports and not self.groups:
            raise ValueError("needs `imports` or `groups`.")
        names = [group.name for group in self.resolved_groups(cast(Entry, info.context).runnable)]
        if len(set(names)) < len(names):
            raise KeyConflictError("groups", "has two groups of one name.")
        return self

    def resolved_groups(self, runnable: Mapping[str, Runnable]) -> list[Group]:
        """An import belongs to the group that names it or, failing that, to the first that matches it."""
        shapes = self.groups or [GroupShape.model_construct(imports=self.imports or [])]
        listed = [(at, item) for at, shape in enumerate(shapes) for item in shape.imports]
        owners: dict[str, tuple[int, MemberShape]] = {}
        for at, item in sorted(listed, key=lambda pair: pair[1].import_ not in runnable):
            for name in selected_names(item.import_, runnable):
                if owners.setdefault(name, (at, item))[0] != at and item.import_ == name:
                    raise KeyConflictError(
                        "groups", f"names {name} in two groups. A run loads an import once."
                    )
        groups = []
        for at, shape in enumerate(shapes):
            names = dict.fromkeys(
                name for item in shape.imports for name in selected_names(item.import_, runnable)
            )
            members = tuple(
                Member(name, owners[name][1].load or shape.load or self.load)
                for name in sorted(names, key=lambda name: runnable[name].order)
                if owners[name][0] == at
            )
            is_atomic = shape.atomic if shape.stated("atomic") else self.atomic
            groups.append(Group(members, shape.name or str(at + 1), is_atomic))
        return groups


def read_plan(entry: Entry) -> tuple[PlanDefinition, Scheduling]:
    shape = PlanShape.model_validate(entry.tree, context=entry)
    hook = partial(plan_hook, entry=entry)
    plan = shape.build(
        PlanDefinition,
        name=entry.keys[-1],
        groups=tuple(shape.resolved_groups(entry.runnable)),
        when=tuple(filter(None, [hook(shape.when)])),
        before=hook(shape.before),
        after_group=hook(shape.after_group),
        after=hook(shape.after),
        on_event=hook(shape.on_event),
    )
    imports = {
        name: member for name in plan.names if isinstance(member := entry.runnable[name], ProjectImport)
    }
    # An import that has a problem of its own would make the routes look wrong too.
    is_valid = len(entry.runnable) == len(entry.declared["imports"])
    shapes = [schedule for schedule in shape.schedule if is_valid or not schedule.watch]
    return plan, Scheduling(schedules_of(shapes, plan.name, entry, imports), shape.late_after, entry.place)


def unknown_needs(runnable: Mapping[str, Runnable], entries: Sequence[Entry]) -> Iterator[Problem]:
    for entry in entries:
        section, name = entry.keys
        for need in runnable[name].needs if section == "imports" and name in runnable else ():
            if need not in entry.declared["imports"] and not selected_names(need, runnable):
                yield problem_at(entry.document, (*entry.keys, "needs"), _finds_no_import(need, runnable))


def _finds_no_import(selector: str, runnable: Mapping[str, Runnable]) -> str:
    return f"finds no import for {quoted_name(selector)}. {did_you_mean(selector, selectors(runnable))}"
