"""Finds the children of an XML record, where a list is a wrapper element or an element that repeats."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from inlade.formats.list_tree import ListTree
from inlade.formats.registry import HeaderTest
from inlade.formats.xml.named_fields import is_plural, naming_attributes, plain_name

_ANY_ITEM = frozenset(("item", "li", "element", "row", "record", "entry", "member", "value", "string"))
_OF_WRAPPERS = frozenset(("count", "size", "length", "total", "type", "class"))  # attributes


@dataclass
class Lists:
    items: dict[ListTree, list[Element]] = field(default_factory=dict)
    fault: str | None = None


def is_nil(element: Element) -> bool:
    return element.get("xsi:nil") in ("true", "1")


def has_text(element: Element) -> bool:
    return bool((element.text or "").strip())


class ListFinder:
    def __init__(self, knows: HeaderTest) -> None:
        self._knows = knows

    def take(self, record: Element, level: ListTree) -> Lists:
        """Remove the record's lists from it, and return their items."""
        lists, found = Lists(), dict[ListTree, list[tuple[Element, Element]]]()
        for inner, parent, element in self._matches(record, level, "", lists):
            found.setdefault(inner, []).append((parent, element))
        taken: dict[Element, set[Element]] = {}
        for inner, elements in found.items():
            for parent, element in elements:
                if self._add(lists, inner, element, is_alone=len(elements) == 1):
                    taken.setdefault(parent, set()).add(element)
        for parent, gone in taken.items():
            parent[:] = [child for child in parent if child not in gone]
        return lists

    def _matches(
        self, parent: Element, level: ListTree, prefix: str, lists: Lists
    ) -> Iterator[tuple[ListTree, Element, Element]]:
        for key in list(parent.attrib):
            if inner := level.list_at(prefix + plain_name(key)):
                lists.fault = f"{inner.path} is the attribute {parent.attrib.pop(key)!r}, which is not a list"
        for child in parent:
            name = prefix + plain_name(child.tag)
            if inner := level.list_at(name):
                yield inner, parent, child
            elif inner := level.list_within(name):
                last = inner.value_field
                is_wrapper = level.list_at(f"{name}.{last}") and (
                    is_plural(child.tag, last) or last in _ANY_ITEM
                )
                if has_text(child):
                    lists.fault = f"{child.tag} is text, so it cannot hold the list {inner.name}"
                elif is_wrapper and not len(child) and not is_nil(child):
                    lists.items.setdefault(inner, [])
                yield from self._matches(child, level, f"{name}.", lists)

    def _add(self, lists: Lists, level: ListTree, element: Element, is_alone: bool) -> bool:
        """Add the element or its items. False if what is left of it are fields of the parent."""
        if is_alone and is_nil(element):
            return True
        if has_text(element) and not len(element) and is_alone and self._needs_fields(element, level):
            lists.fault = f"{level.path} is {(element.text or '').strip()[:200]!r}, which is not a list"
            return True
        items = self._wrapped(element, level, is_alone)
        if items is not None and level in lists.items:
            lists.fault = f"the record has {level.path} twice"
        lists.items.setdefault(level, []).extend([element] if items is None else items)
        if items is None:
            return True
        if has_text(element) or any((item.tail or "").strip() for item in element):
            lists.fault = f"{level.path} has text between its items"
        gone = set(items)
        element[:] = [child for child in element if child not in gone]
        has_others = any(len(child) or child.attrib for child in element)
        if has_others:
            lists.fault = f"{level.path} has elements of another kind among its {items[0].tag} elements"
        return has_others or not len(element)

    def _needs_fields(self, element: Element, level: ListTree) -> bool:
        """Whether text in this element cannot be an item, as in `<lines>none</lines>`."""
        names = (level.value_field, element.tag)
        is_used = any(self._knows(level.prefix + name) for name in (*names, *element.attrib))
        return not is_used and plain_name(element.tag).endswith(("s", "list"))

    def _wrapped(self, element: Element, level: ListTree, is_alone: bool) -> list[Element] | None:
        """The items, if the element is a wrapper and not itself an item."""
        if named := [
            child for child in element if is_plural(element.tag, child.tag) and not level.list_at(child.tag)
        ]:
            return named
        has_own = any(
            self._knows(level.prefix + key) for key in element.attrib if plain_name(key) not in _OF_WRAPPERS
        )
        if not is_alone or has_own or has_text(element):
            return None
        if not len(element):
            keys = (plain_name(key) for key in element.attrib if not key.startswith("xsi:"))
            return [] if _OF_WRAPPERS.issuperset(keys) else None
        if any(self._is_field(child, level) for child in element):
            return None
        is_uniform = len({child.tag for child in element}) == 1
        if is_uniform and (len(element) > 1 or plain_name(element[0].tag) in _ANY_ITEM):
            return list(element)
        are_records = all(len(child) or child.attrib for child in element)
        if are_records and (is_uniform or all(self._has_fields(child, level) for child in element)):
            return list(element)
        return list(element) if is_uniform and self._knows(level.prefix + level.value_field) else None

    def _is_field(self, child: Element, level: ListTree) -> bool:
        name = plain_name(child.tag)
        if level.list_at(name) or level.list_within(name) or naming_attributes(child.tag, child.attrib):
            return not (len(child) and self._has_fields(child, level))
        inner = [*child.attrib, *(field.tag for field in child)]
        if any(self._knows(f"{level.prefix}{child.tag}.{field}") for field in inner):
            # `<product><code>` is a look-up's field, but beside `<qty>` the product is the item.
            return not any(
                self._knows(level.prefix + field) and not self._knows(f"{level.prefix}{child.tag}.{field}")
                for field in inner
            )
        return self._knows(level.prefix + child.tag) and not self._has_fields(child, level)

    def _has_fields(self, element: Element, level: ListTree) -> bool:
        names = (*element.attrib, *(child.tag for child in element))
        return any(self._knows(level.prefix + name) for name in names)
