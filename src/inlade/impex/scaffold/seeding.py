"""ImpEx text that creates missing rows, each with nothing but its key."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from inlade.impex.language.writing import locale_line, row_text
from inlade.impex.scaffold.missing import Missing
from inlade.impex.scaffold.survey import Key, Steps


def seed_text(missing: Sequence[Missing]) -> str:
    """A row that is known only by its label cannot be created, as nothing says what it holds."""
    blocks: dict[tuple[str, str, tuple[Steps, ...]], list[Key]] = defaultdict(list)
    for each in missing:
        if not any(steps[-1].startswith("&") for steps, _ in each.key):
            blocks[each.type, each.locale, tuple(steps for steps, _ in each.key)].append(each.key)
    texts = []
    current = None
    # Parents have shorter keys than the rows that name them, and so come first.
    for (type, locale, shape), keys in sorted(blocks.items(), key=lambda block: sum(map(len, block[0][2]))):
        lines = [] if locale == current else [locale_line(locale)]
        current = locale
        lines.append(
            ";".join([f"INSERT_UPDATE {type}", *(f"{each}[unique=true]" for each in _expressions(shape))])
        )
        texts.append("\n".join([*lines, *(row_text(["", *_cells(key)]) for key in keys)]) + "\n")
    return "\n".join(texts)


def _expressions(shape: Sequence[Steps]) -> list[str]:
    found = []
    for name, own in groupby(shape, key=lambda steps: steps[0]):
        parts = _expressions([steps[1:] for steps in own if len(steps) > 1])
        found.append(f"{name}({','.join(parts)})" if parts else name)
    return found


def _cells(key: Key) -> list[str]:
    columns = ([value for _, value in own] for _, own in groupby(key, key=lambda fact: fact[0][0]))
    return [
        own[0] if len(own) == 1 else ":".join(each.replace(":", "\\:") for each in own) for own in columns
    ]
