"""The engine's messages name options of `inlade load`. This puts a project file's keys in their place."""

import re

_SAME_NAME = (
    "cascade date-format decimal delimiter duplicates empty encoding format header-row if-unknown key ledger "
    "lock-timeout max-rejects memory-limit mode prune rejects thousands timezone touch-column version-column "
    "column-names keep-totals known-hosts quote records sheet skip-scripts ssh-key widths"
)
_KEYS = {option: option.replace("-", "_") for option in _SAME_NAME.split()} | {
    "map": "columns",
    "max-prune": "prune.max",
    "property": "properties",
    "table": "into",
}
# The values that messages advise. Any other word after an option is a part of the sentence.
_ADVISED = "append|last|replace|update|keep|none|reject|off|dmy|mdy|utf-16-[lb]e|[0-9]+"


def _lookup(found: re.Match[str]) -> str:
    column, by, headers = found.groups()
    if "," in by:
        by, headers = (f"[{names.replace(',', ', ')}]" for names in (by, headers))
    return f"`{column}: {{from: {headers}, lookup: {by}}}`"


def _plain(found: re.Match[str]) -> str:
    key = _KEYS[found["option"]]
    return f"`{key}: {found['value']}`" if found["value"] else f"`{key}`"


def with_project_keys(message: str) -> str:
    """Options that `inlade run` has too, such as --atomic, stay as they are."""
    if "--" not in message:
        return message
    message = re.sub(r"--map '(.+?)\((.+?)\)=(.+)'", _lookup, message)
    message = re.sub(r"--map (.+?)=HEADER", r"`columns: {\1: HEADER}`", message)
    message = re.sub(r"--on-insert (.+?)=SQL", r"`columns: {\1: {on_insert: SQL}}`", message)
    message = re.sub(
        r"\b(one:|or|pass) --key (.+?)(?= or --key|\.(?:\s|$))",
        lambda found: f"{found[1]} `key: [{found[2].replace(',', ', ')}]`",
        message,
    )
    message = message.replace("--files or `files`", "`files`")
    message = message.replace("load without --strict", "set `new_columns: warn`")
    message = re.sub(
        rf"(?<![^\s(])--(?P<option>{'|'.join(_KEYS)})(?![\w-])(?: (?P<value>{_ADVISED})\b)?",
        _plain,
        message,
    )
    return re.sub("pass `(?!--)", "set `", message)
