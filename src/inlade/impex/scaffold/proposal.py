"""Builds what `inlade impex --scaffold` proposes: tables, a binding in YAML, and missing rows."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from inlade.errors import UsageError
from inlade.impex.parser.syntax import ImpexFile, Need, blocks_of, short_name
from inlade.impex.scaffold.layout import Layout
from inlade.impex.scaffold.missing_rows import Missing, missing_rows, seed_text
from inlade.impex.scaffold.model import model_of
from inlade.impex.scaffold.tables import DIALECTS

_OF_TRANSLATORS = """\
# `text` stores a cell as it is written. To store what the class would make of it, name a MODULE:FUNCTION.
# MediaDataTranslator and FileLoaderValueTranslator are built in: without their lines they read the files that
# cells name, from --files, and then need a column that can hold such a file.
"""


@dataclass(frozen=True)
class Proposal:
    schema: str  # DDL
    binding: str  # YAML
    missing: tuple[Missing, ...]
    seed: str  # ImpEx that creates the missing rows, when it is run with the files


def propose(files: Sequence[ImpexFile], dialect: str) -> Proposal:
    if dialect not in DIALECTS:
        raise UsageError(f"There is no dialect {dialect!r}. Choose one of: {', '.join(DIALECTS)}.")
    model = model_of(files)
    layout, missing = Layout(model), missing_rows(model)
    schema = DIALECTS[dialect].script(layout.tables)
    return Proposal(schema, _binding_text(files, layout.types), missing, seed_text(missing))


def _binding_text(files: Sequence[ImpexFile], types: Mapping[str, Mapping[str, Any]]) -> str:
    text = "version: 1\n"
    if properties := sorted(
        {note.name for file in files for note in file.unsupported if note.need is Need.PROPERTY}
    ):
        text += (
            "\n# The files use these properties. Give their values here, or with --property.\n# properties:\n"
        )
        text += "".join(f"#   {name}: ...\n" for name in properties)
    attributes = {column.attribute for block in blocks_of(files) for column in block.header.columns}
    attributes |= {part for attribute in attributes for part in attribute.nested}
    if classes := sorted({short_name(name) for attribute in attributes for name in attribute.java_classes}):
        text += "\n" + _OF_TRANSLATORS + _dumped({"translators": dict.fromkeys(classes, "text")})
    if types:
        text += "\n" + _dumped({"types": {name: _styled(bound) for name, bound in types.items()}})
    return text


def _styled(bound: Mapping[str, Any], is_a_list: bool = False) -> CommentedMap:
    """A map of plain values takes one line, unless it lists attributes."""
    styled = CommentedMap(
        (key, _styled(value, key == "attributes") if isinstance(value, dict) else value)
        for key, value in bound.items()
    )
    if not is_a_list and not any(isinstance(value, dict) for value in bound.values()):
        styled.fa.set_flow_style()
    return styled


def _dumped(tree: Mapping[str, Any]) -> str:
    yaml, out = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.dump(tree, out)
    return out.getvalue()
