"""Reads one YAML file as maps, lists and text, with its aliases and variables expanded."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from inlade.project.definitions import Keys, Place
from inlade.project.paths import absolute_path
from inlade.project.yaml.syntax import UnreadableError, parse

_MOST_VALUES = 200_000
_CHARACTERS_IN_A_VALUE = 100  # longer text counts as several values
_DEEPEST = 50

_TAG = "tag:yaml.org,2002:"
_KINDS = ("map", "seq", "str", "null", "bool", "int", "float", "timestamp", "merge", "value")
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>(?:(?!\$\{)[^}])*))?\})?")
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


@dataclass(frozen=True, repr=False)
class Scalar:
    """Text as it was typed. The key that it stands under decides what it means."""

    text: str
    kind: str = "str"  # what YAML takes it for, such as null, bool or int
    unset: tuple[str, ...] = ()  # variables that it needs and the environment lacks

    @property
    def is_missing(self) -> bool:
        return self.kind == "null" and not self.text


@dataclass(frozen=True)
class InvalidValue:
    """Replaces a value that cannot be used, so that only the entry which holds it fails."""

    reason: str


Tree = dict[str, "Tree"] | list["Tree"] | Scalar | InvalidValue


@dataclass(frozen=True)
class Document:
    folder: Path
    tree: Tree
    places: dict[Keys, Place]  # of each key and each item of a list; () is the file's start

    def path_of(self, written: str | None) -> Path | None:
        return Path(absolute_path(self.folder, written)) if written else None

    def places_within(self, keys: Keys, tree: Tree) -> dict[Keys, Place]:
        """Return the places in the subtree at `keys`, by their keys within that subtree."""
        return {inner: self.places[*keys, *inner] for inner in _all_keys(tree)}


def read_document(path: Path, name: str) -> Document:
    node = parse(path)
    walk = _Walk(name)
    tree = {} if node is None else walk.tree(node, (), node)
    return Document(path.parent.resolve(), tree, walk.places)


class _Walk:
    def __init__(self, file: str) -> None:
        self._file = file
        self._values = 0
        self.places: dict[Keys, Place] = {(): Place(file, 1)}

    def tree(self, node: Node, keys: Keys, named_at: Node) -> Tree:
        self._count(node, len(keys))
        self.places[keys] = self._place(named_at)
        if _kind(node) not in _KINDS:
            return InvalidValue("starts with !, which YAML takes for a tag. Put the value in quotes.")
        if isinstance(node, ScalarNode):
            return _scalar(node)
        if isinstance(node, SequenceNode):
            return [self.tree(item, (*keys, str(index)), item) for index, item in enumerate(node.value)]
        try:
            entries = self._entries(node, len(keys))
        except _BadMapError as error:
            self.places[keys] = self._place(error.node)
            return InvalidValue(str(error))
        tree: dict[str, Tree] = {}
        for name, (key, value) in entries.items():
            if isinstance(value, InvalidValue):
                tree[name], self.places[*keys, name] = value, self._place(key)
            else:
                tree[name] = self.tree(value, (*keys, name), key)
        return tree

    def _entries(self, node: Node, depth: int) -> dict[str, tuple[Node, Node | InvalidValue]]:
        """Return a map's entries. Its own take precedence over those that it merges in with <<."""
        stated: dict[str, tuple[Node, Node | InvalidValue]] = {}
        merged: dict[str, tuple[Node, Node | InvalidValue]] = {}
        for key, value in node.value:
            self._count(key, depth)
            _check_entry(node, key, value)
            if _kind(key) == "merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    self._count(source, depth)
                    if not isinstance(source, MappingNode):
                        raise _BadMapError(key, "can merge only maps, as in `<<: *defaults`.")
                    for name, entry in self._entries(source, depth + 1).items():
                        merged.setdefault(name, entry)
            elif key.value in stated:
                first = self._place(stated[key.value][0])
                stated[key.value] = key, InvalidValue(f"is given twice: here and at {first}. Keep one.")
            else:
                stated[key.value] = key, value
        return merged | stated

    def _count(self, node: Node, depth: int) -> None:
        self._values += 1 + (len(node.value) // _CHARACTERS_IN_A_VALUE if isinstance(node, ScalarNode) else 0)
        if depth > _DEEPEST:
            message = f"The file is nested more than {_DEEPEST} deep, or an alias is within its own anchor."
            raise UnreadableError(self._place(node).line, message)
        if self._values > _MOST_VALUES:
            message = f"With its aliases written out, the file has more than {_MOST_VALUES:,} values."
            raise UnreadableError(self._place(node).line, f"{message} Split it with `include`.")

    def _place(self, node: Node) -> Place:
        return Place(self._file, node.start_mark.line + 1)


class _BadMapError(Exception):
    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node = node


def _all_keys(tree: Tree) -> Iterator[Keys]:
    children = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    for key, child in children:
        yield (str(key),)
        yield from ((str(key), *inner) for inner in _all_keys(child))


def _check_entry(holder: Node, key: Node, value: Node) -> None:
    if not isinstance(key, ScalarNode) or _kind(key) not in _KINDS or _NOT_TEXT.search(key.value):
        raise _BadMapError(key, "has a key that is not plain text. Put it in quotes.")
    # The key is not named: it may be the rest of a password that a comma has cut in two.
    if isinstance(holder, MappingNode) and holder.flow_style and _kind(value) == "null" and not value.value:
        raise _BadMapError(
            key,
            "has a key without a value. Within braces, text with a comma needs quotes, "
            "and each colon needs a space after it.",
        )


def _kind(node: Node) -> str:
    return str(node.tag).removeprefix(_TAG)


def _scalar(node: ScalarNode) -> Scalar | InvalidValue:
    if _NOT_TEXT.search(node.value):
        return InvalidValue("has an escape that is no character. Use single quotes to keep a backslash.")
    if node.style in ("|", ">") and not node.value.strip():
        return InvalidValue("starts with | or >, which opens a block of lines. Put the value in quotes.")
    if any(match[0] == "${" for match in _VARIABLE.finditer(node.value)):
        return InvalidValue(
            "has a ${ that is neither ${NAME} nor ${NAME:-default}. Write $${ for the text itself."
        )
    unset = []

    def substitute(match: re.Match[str]) -> str:
        if match["name"] is None:
            return "${"
        value = os.environ.get(match["name"])
        if match["default"] is not None:
            return value or match["default"]
        if value is None:
            unset.append(match["name"])
        return value or ""

    return Scalar(_VARIABLE.sub(substitute, node.value), _kind(node), tuple(dict.fromkeys(unset)))
