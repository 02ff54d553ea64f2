"""Joins an import and its children into one definition, and checks that they can load whole documents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inlade.errors import OptionError
from inlade.messages import Message, advice, mode_option
from inlade.model.definitions import ImportDefinition, Mode, Partitions
from inlade.model.documents import ParentLink, RejectUnit, header_in

_NESTING = Message("A list in a list is written as lines/taxes.", "For a list in a list, nest them.")


def levels_of(definition: ImportDefinition) -> Iterator[ImportDefinition]:
    """Yield the import and all its descendants, each before its children."""
    yield definition
    for child in definition.children:
        yield from levels_of(child)


def default_mode(parent: ImportDefinition, is_keyed: bool) -> Mode:
    """Return a child's mode. Under parents that are always new it needs no key, unless it `is_keyed`."""
    return Mode.APPEND if _has_only_new_rows(parent) and not is_keyed else Mode.UPSERT


def as_child(
    parent: ImportDefinition,
    name: str,
    child: ImportDefinition,
    foreign_key: Sequence[tuple[str, str | None]] = (),
) -> ImportDefinition:
    """Tie an import to its parent, whose feed and settings it shares. `name` is the name of its list."""
    if not name.strip() or set(name) & set("/[]"):
        raise OptionError("child", f"cannot have the name {name!r}. " + _NESTING)
    path = header_in(parent.path, name)
    root = parent.link.root if parent.link else parent.name
    return replace(
        child,
        name=f"{parent.name}.{name}",
        link=ParentLink(path, parent.table, root, tuple(foreign_key)),
        read=parent.read,
        reject_unit=parent.reject_unit,
        partitions=_inherited(parent.partitions),
        guards_off=parent.guards_off | child.guards_off,
        renamed_from=parent.renamed_from and f"{parent.renamed_from}.{name}",
    )


def with_children(parent: ImportDefinition, children: Sequence[ImportDefinition]) -> ImportDefinition:
    """Add children that `as_child` has made. A parent without any is only checked."""
    if parent.group_by and not children and not parent.link:
        raise OptionError("group_by", advice("needs {child}, to take the rows of each group."))
    for name in ("split", "unpivot", "history") if children or parent.group_by else ():
        if getattr(parent, name):
            raise OptionError(
                name, "makes several rows of one, so it can serve only a level with no children or groups."
            )
    if not children:
        return parent
    _check_parent(parent)
    for child in children:
        _check_child(parent, child)
    joined = replace(parent, children=tuple(children))
    return joined if parent.link else replace(joined, read=replace(parent.read, children=_lists(joined)))


def with_partitions(definition: ImportDefinition, rule: Partitions | None) -> ImportDefinition:
    children = tuple(with_partitions(child, _inherited(rule)) for child in definition.children)
    return replace(definition, partitions=rule, children=children)


def _inherited(rule: Partitions | None) -> Partitions | None:
    """A child has its parent's count or size of sets, but not the headers that group the parent's rows."""
    return rule and replace(rule, key=(), sql=None, function=None)


def _check_parent(parent: ImportDefinition) -> None:
    name = "child_mode" if parent.link else "mode"
    if parent.mode is Mode.DELETE or (parent.mode is Mode.REPLACE and not parent.link):
        raise OptionError(
            name, advice("cannot be {} for documents. {prune} removes them whole.", parent.mode)
        )
    if parent.mode is Mode.REPLACE:
        raise OptionError(name, "cannot be replace for a child that has children. Give it a key.")
    if parent.create:
        raise OptionError("create", "cannot make the foreign keys that children need. Create the tables.")
    if parent.writers > 1:
        raise OptionError("writers", "must be 1 for documents, whose levels share one transaction.")


def _check_child(parent: ImportDefinition, child: ImportDefinition) -> None:
    if child.mode is Mode.APPEND and not _has_only_new_rows(parent):
        prefix = f"{child.link.path}/" if child.link else ""
        raise OptionError(
            "child",
            f"cannot append to {child.table}: a parent that comes again would get its children again. "
            + advice("Give them a key, or {}.", mode_option("replace", prefix)),
        )
    if parent.reject_unit is RejectUnit.ROW and not (parent.mode.keyed and child.mode.keyed):
        raise OptionError(
            "reject_unit",
            "can be row only if every level has a key, as a rejects file holds the loaded rows too.",
        )


def _has_only_new_rows(definition: ImportDefinition) -> bool:
    return definition.mode in (Mode.APPEND, Mode.INSERT)


def _lists(definition: ImportDefinition) -> tuple[str, ...]:
    """Return the paths of the children that are lists. Those below a `group_by` share its rows instead."""
    children = () if definition.group_by else definition.children
    return tuple(path for child in children if child.link for path in (child.link.path, *_lists(child)))
