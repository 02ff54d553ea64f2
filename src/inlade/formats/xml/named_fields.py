"""Gives an element such as `<field name="sku">` the name in its attribute."""

from collections.abc import Mapping
from functools import lru_cache
from xml.etree.ElementTree import Element

from inlade.formats.list_tree import ListTree
from inlade.formats.registry import HeaderTest
from inlade.model.feeds import SPLIT_MARK
from inlade.model.names import loose

# Elements whose own name says nothing of their content, and the attributes that name them, the best first.
_GENERIC = frozenset(
    [
        "field",
        "fld",
        "customfield",
        "metafield",
        "attribute",
        "attr",
        "customattribute",
        "property",
        "prop",
        "param",
        "parameter",
        "column",
        "col",
        "cell",
        "value",
        "data",
        "entry",
        "meta",
        "str",
        "int",
        "long",
        "float",
        "double",
        "bool",
        "date",
    ]
)
_NAMING = ("name", "key", "code", "attribute-id", "attribute_code", "id")
_MAY_HAVE_CODES = ("value", "data", "date", "entry")  # as in <value code="EUR">3</value>
_MAX_UNKNOWN = 200  # A catalog may have thousands of names. The rest stay in the list of their element.


@lru_cache(2**12)
def plain_name(tag: str) -> str:
    return loose(tag.rpartition(":")[2])


@lru_cache(2**12)
def is_plural(outer: str, inner: str) -> bool:
    """Whether `outer` is named as a list of `inner`, as in lines/line, OrderLines/Line or LineList/Line."""
    many, one = plain_name(outer), plain_name(inner)
    plurals = [one + ending for ending in ("s", "es", "list", "slist", "collection", "array", "set")]
    plurals += [one[:-1] + "ies", f"listof{one}", f"arrayof{one}"]
    return many.endswith(tuple(plurals)) or (many.endswith("s") and many != one and one.endswith(many[:-1]))


def naming_attributes(tag: str, attributes: Mapping[str, str]) -> list[str]:
    """The attributes that may name this element."""
    if plain_name(tag) not in _GENERIC:
        return []
    return [key for key in _NAMING if attributes.get(key, "").strip()]


class NamedFields:
    def __init__(self, knows: HeaderTest) -> None:
        self._knows = knows
        self._unknown: set[str] = set()

    def rename(self, element: Element, level: ListTree, prefix: str = "") -> None:
        """Rename the fields of a record in place. Its lists, and markup that is a value, stay as they are."""
        taken: set[str] | None = None
        for child in list(element):
            if level.list_at(prefix + plain_name(child.tag)):
                continue
            if child.attrib and (keys := naming_attributes(child.tag, child.attrib)):
                taken = taken or _names_in(element)
                self._name(child, keys, level, prefix, taken)
            path = prefix + child.tag
            if not len(child) or (child.text or "").strip() or level.list_at(path):
                continue
            if level.list_within(path) or not self._knows(level.prefix + path):
                if not prefix and is_plural(child.tag, child[0].tag):
                    taken = taken or _names_in(element)
                    self._lift(child, element, level, taken)
                self.rename(child, level, f"{path}.")

    def _lift(self, wrapper: Element, record: Element, level: ListTree, taken: set[str]) -> None:
        """The fields in `<fields>` are the record's own, unless the mapping names them by their path."""
        kept, within = [], f"{level.prefix}{wrapper.tag}."
        for child in wrapper:
            keys = naming_attributes(child.tag, child.attrib)
            is_mapped = (
                self._is_mapped(within + child.tag, keys)
                or any(self._knows(within + child.attrib[key]) for key in keys)
                or level.list_at(f"{plain_name(wrapper.tag)}.{plain_name(child.tag)}")
            )
            if keys and not is_mapped and self._name(child, keys, level, "", taken):
                record.append(child)
            else:
                kept.append(child)
        wrapper[:] = kept
        if not kept and not wrapper.attrib:
            record.remove(wrapper)

    def _name(self, element: Element, keys: list[str], level: ListTree, prefix: str, taken: set[str]) -> bool:
        start = level.prefix + prefix
        if self._is_mapped(start + element.tag, keys):
            return False
        known = [key for key in keys if self._is_wanted(start + element.attrib[key].strip())]
        key = (known or keys)[0]
        name = element.attrib[key].strip()
        if loose(name) in taken or (not known and not self._admits(element, key, start + name)):
            return False
        element.tag = name
        del element.attrib[key]
        if len(element) == 1 and plain_name(element[0].tag) == "value" and not len(element[0]):
            element.text = element[0].text
            element.attrib |= element[0].attrib
            del element[0]
        elif not len(element) and not (element.text or "").strip() and "value" in element.attrib:
            element.text = element.attrib.pop("value")
        return True

    def _admits(self, element: Element, key: str, header: str) -> bool:
        """Whether a name that nothing maps becomes a header. An `id` is more often a value than a name."""
        is_value = key == "id" or (key == "code" and plain_name(element.tag) in _MAY_HAVE_CODES)
        if is_value or any(plain_name(child.tag) != "value" for child in element):
            return False
        if len(self._unknown) < _MAX_UNKNOWN:
            self._unknown.add(header)
        return header in self._unknown

    def _is_wanted(self, header: str) -> bool:
        return any(self._knows(header + mark) for mark in ("", "[]", SPLIT_MARK))

    def _is_mapped(self, path: str, keys: list[str]) -> bool:
        """Whether the mapping uses the element under its own name."""
        return any(self._is_wanted(path + end) for end in ("", ".value", *(f".{key}" for key in keys)))


def _names_in(element: Element) -> set[str]:
    """The ordinary fields, which a named one must not collide with."""
    tags = (child.tag for child in element if not naming_attributes(child.tag, child.attrib))
    return {"", *map(plain_name, tags), *map(plain_name, element.attrib)}
