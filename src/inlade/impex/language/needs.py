"""What a header asks for that Inlade does not have, or does not know."""

from collections.abc import Iterator
from functools import lru_cache

from inlade.impex.language.syntax import FILE_TRANSLATORS, Attribute, Header, Modifiers, Need, short_name

_CLASSES = {"translator": Need.TRANSLATOR, "celldecorator": Need.DECORATOR, "processor": Need.PROCESSOR}
_KNOWN = {
    *("unique", "default", "lang", "dateformat", "numberformat", "virtual", "pos", "mode", "batchmode"),
    *("ignorenull", "ignorekeycase", "path-delimiter", "collection-delimiter", "map-delimiter"),
    *("key2value-delimiter", "allownull", "forcewrite", "cacheunique", "impex.legacy.mode", "sld.enabled"),
}


def switches_properties_on(header: Header) -> bool:
    return short_name(header.modifiers.get("processor") or "") == "ConfigPropertyImportProcessor"


@lru_cache(maxsize=512)
def needs_of(header: Header) -> tuple[tuple[str, Need, str], ...]:
    """The message, need and name of each Java class and special column, once each."""
    found: dict[tuple[Need, str], str] = {}
    for _, modifiers in _modified(header):
        for modifier, need in _CLASSES.items():
            name = modifiers.get(modifier)
            if not name or (need is Need.TRANSLATOR and short_name(name) in FILE_TRANSLATORS):
                continue
            if need is not Need.PROCESSOR:
                found[need, name] = f"The {need} {name} is a Java class. Bind it under `translators`."
            elif not switches_properties_on(header):
                found[need, name] = f"The processor {name} is a Java class, which cannot run here."
    for column in header.columns:
        attribute = column.attribute
        if attribute.sigil == "@" and not attribute.modifiers.get("translator"):
            found[Need.SPECIAL_COLUMN, attribute.name] = (
                f"The special column @{attribute.name} names no translator to read it."
            )
    return tuple((message, need, name) for (need, name), message in found.items())


@lru_cache(maxsize=512)
def doubts_about(header: Header) -> tuple[str, ...]:
    """Warnings of what is probably a slip."""
    doubts = []
    for owner, modifiers in _modified(header):
        has_class = any(map(modifiers.get, _CLASSES))  # A class may take modifiers of its own.
        for name, value in modifiers.pairs:
            if not (has_class or name in _KNOWN or name.startswith("disable.")):
                doubts.append(f"The modifier {name} of {owner} is not known, and has no effect.")
            elif value[:1] == "$" and value[1:2].isalpha() and not value.startswith("$config-"):
                doubts.append(f"The {name} of {owner} is {value}, but no such macro is defined above it.")
    return tuple(dict.fromkeys(doubts))


def _modified(header: Header) -> Iterator[tuple[str, Modifiers]]:
    yield header.type, header.modifiers
    for column in header.columns:
        yield from _within(column.attribute)


def _within(attribute: Attribute) -> Iterator[tuple[str, Modifiers]]:
    yield attribute.name, attribute.modifiers
    for part in attribute.parts:
        yield from _within(part)
