"""Words a stored message for people who have neither a command line nor the project's files."""

import re

from inlade.model.options import LoadOptions

_PROJECT_KEYS = (
    *(
        "after",
        "aliases",
        "before",
        "checks",
        "children",
        "columns",
        "fill_down",
        "from",
        "group_by",
        "guards",
    ),
    *("history", "ignore_case", "incremental", "into", "late_after", "lookup", "max_refusals", "newer"),
    *("nulls_match", "on_create", "overwrite", "path", "pick", "renamed_from", "returns", "round", "split"),
    *("timeout", "transform", "unpivot", "where"),
)
_FLAGS = ("accept", "allow-host", "from", "load", "max-upload", "no-prune", "since", "version")
_KEYS = "|".join([*LoadOptions.__annotations__, *_PROJECT_KEYS])
_SETTING = re.compile(
    rf"(?<!guard )`(?P<key>{_KEYS})(?:[:.][^`]*)?`"
    rf"|`?(?<![\w-])--(?P<flag>{_KEYS.replace('_', '-')}|{'|'.join(_FLAGS)})(?![\w-])`?"
    r"|`inlade [^`]*`"
)
_ASIDE = re.compile(r" \([^()]*\)|; (?:`[^`]*`|[^;:`])*?(?=[;:]|\.?$)")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`-])")
_MEANINGS = {"max_rejects": "the limit on rejects", "timeout": "time limit", "where": "the import's filter"}
_ASK = "Whoever maintains the import can help."


def in_plain_words(text: str) -> str:
    """Drop the advice that names a flag, a key or a command. The first sentence, with the cause, stays."""
    if not _SETTING.search(text):
        return text
    lines, has_dropped = [], False
    for number, line in enumerate(text.split("\n")):
        sentences = [
            _ASIDE.sub(lambda aside: "" if _SETTING.search(aside[0]) else aside[0], sentence)
            for sentence in _SENTENCE_END.split(line)
        ]
        kept = [_SETTING.sub(_in_words, sentences.pop(0))] if number == 0 else []
        has_dropped |= any(map(_SETTING.search, sentences))
        lines.append(
            " ".join([*kept, *(sentence for sentence in sentences if not _SETTING.search(sentence))])
        )
    return "\n".join(filter(None, lines)) + f" {_ASK}" * has_dropped


def _in_words(setting: re.Match[str]) -> str:
    name = (setting["key"] or setting["flag"] or "a command").replace("-", "_")
    return _MEANINGS.get(name, name.replace("_", " "))
