"""What `inlade impex --scaffold` proposes."""

from collections.abc import Sequence
from dataclasses import dataclass

from inlade.errors import UsageError
from inlade.impex.language.syntax import ImpexFile
from inlade.impex.scaffold.binding_text import binding_text
from inlade.impex.scaffold.ddl import DIALECTS
from inlade.impex.scaffold.layout import layout_of
from inlade.impex.scaffold.missing import Missing, missing_rows
from inlade.impex.scaffold.modelling import model_of
from inlade.impex.scaffold.seeding import seed_text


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
    layout, missing = layout_of(model), missing_rows(model)
    schema = DIALECTS[dialect].script(layout.tables)
    return Proposal(schema, binding_text(files, layout.types), missing, seed_text(missing))
