"""Reads a JSON document, or JSON Lines, in which an invalid line becomes one reject."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from itertools import chain
from json import JSONDecodeError

from inlade.errors import FeedError
from inlade.formats.api_pages import Envelope
from inlade.formats.encodings import BLANKS, TextReader
from inlade.formats.json.item_lines import ItemLines
from inlade.formats.json.records import JsonRecords, steps_of, too_deep
from inlade.formats.json.scanner import RUN_LENGTH, Run, Scanner
from inlade.formats.json.values import DECODER
from inlade.formats.list_tree import ListTree
from inlade.formats.registry import HeaderTest, OpenFile, empty_file
from inlade.messages import advice
from inlade.model.feeds import Feed, ReadOptions

Steps = tuple[str, ...]
OnRecords = Callable[[Run], None]

_SAMPLE_RECORDS = 100
_MAX_SHOWN = 8
_LONGEST_TOGETHER = 2**21  # characters; one record of more may pass the limit of a row
_ARRAY_START = re.compile(rb"\[\s*[{\]]")


def read_json(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    stream, steps = file.stream, steps_of(options.records)
    if options.records is None and not file.start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"["):
        stream = file.seekable()
        steps = _find_records(
            Scanner(stream, file.name, options.encoding), file.name, is_known, ListTree(options.children)
        )
        stream.seek(0)
    scanner = Scanner(stream, file.name, options.encoding)
    records = JsonRecords(file.name, file.resources, is_known, options.children)

    pending = _Pending(records)

    def add(run: Run) -> None:
        values = run.values
        if options.children:
            values = [
                ItemLines(text, line).record(records.top) if "\n" in text.rstrip(", \t\r\n") else value
                for line, value, text in zip(run.lines, values, run.texts(), strict=True)
            ]
        pending.add(run.lines, values, run.end - run.starts[0])

    if not scanner.peek():
        raise empty_file(file.name)
    envelope = Envelope(pages=0)
    while scanner.peek():  # more than once, for JSON Lines under this extension, or pages that were joined
        line, envelope = scanner.line, Envelope(envelope.records, envelope.pages + 1)
        if not _read(scanner, steps, add, envelope):
            raise FeedError(
                f"{file.name}, line {line}: the document has no {'.'.join(steps)}. "
                + advice("Check {records}, and that the sender has not answered with an error.")
            )
    pending.flush()
    return envelope.annotate(records.feed())


def read_json_lines(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    if _is_array_over_lines(file.start):
        return read_json(file, options, is_known)
    records = JsonRecords(file.name, file.resources, is_known, options.children)
    steps = steps_of(options.records)
    pending, is_empty = _Pending(records), True
    last_line, records_before, count, pages = "", 0, 0, 0
    for number, line in TextReader(file.stream, file.name, options.encoding).lines():
        if not (line := line.strip(BLANKS)):
            continue
        is_empty = False
        try:
            value, end = DECODER.raw_decode(line)
            if end < len(line):
                raise JSONDecodeError("Extra data", line, end)
            values = [value] if type(value) is tuple and not steps else list(_values_at(value, steps))
        except JSONDecodeError as error:
            pending.flush()
            records.refuse(number, f"the line is not valid JSON: {error.msg.removesuffix(' at')}", line)
        except KeyError:
            pending.flush()
            records.refuse(number, f"the line has no {options.records}", line)
        except RecursionError:
            raise too_deep(file.name, number) from None
        else:
            pending.add([number] * len(values), values, len(line))
            last_line, records_before, count = line, count, count + len(values)
            pages += 1
    pending.flush()
    if is_empty:  # A transfer that failed looks just like a feed of no records.
        raise empty_file(file.name)
    envelope = Envelope(records_before, pages)
    if steps and last_line:  # each line may be a page, and the last one tells whether more follow
        scanner = Scanner(BytesIO(last_line.encode()), file.name, "utf-8")
        _read(scanner, steps, lambda _: None, envelope)
    return envelope.annotate(records.feed())


class _Pending:
    """Gathers records, as they are quicker to add together."""

    def __init__(self, records: JsonRecords) -> None:
        self._records = records
        self._lines: list[int] = []
        self._values: list[object] = []
        self._length = 0

    def add(self, lines: list[int], values: Sequence[object], length: int) -> None:
        """`length` is that of their text."""
        if length > _LONGEST_TOGETHER:
            self.flush()
            for line, value in zip(lines, values, strict=True):
                self._records.add(line, value)
            return
        self._lines += lines
        self._values += values
        self._length += length
        if self._length >= RUN_LENGTH * 0.9:  # a run ends a little short of it
            self.flush()

    def flush(self) -> None:
        self._records.add_all(self._lines, self._values)
        self._lines, self._values, self._length = [], [], 0


def _is_array_over_lines(start: bytes) -> bool:
    """Whether the file opens an array of objects that its first line does not close."""
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not _ARRAY_START.match(text):
        return False
    first, *others = text.splitlines()
    return bool(others) and not first.rstrip().endswith(b"]")


def _read(
    scanner: Scanner, steps: Steps, add: OnRecords, envelope: Envelope | None, path: Steps = ()
) -> bool:
    """Pass each record at `steps` to `add`, and return whether that path exists.

    The path may lead through lists. Fields inside a list are no part of the envelope.
    """
    start = scanner.peek()
    if start == "[":
        count, exists = 0, not steps
        for _ in scanner.items():
            if steps:
                count += 1
                exists |= _read(scanner, steps, add, None)
            else:
                add(run := scanner.run(in_list=True))
                count += len(run.values)
        if envelope:
            envelope.records += count
        return exists or not count
    if not steps:
        if (run := scanner.run(in_list=False)).values != [None]:
            add(run)
        return True
    if start != "{":
        scanner.skip()
        return False
    exists = False
    for key in scanner.members():
        key_steps = tuple(key.split("."))
        if steps[: len(key_steps)] == key_steps:
            exists |= _read(scanner, steps[len(key_steps) :], add, envelope, (*path, key))
        elif envelope:
            _read_envelope(scanner, (*path, key), envelope)
        else:
            scanner.skip()
    return exists


def _read_envelope(scanner: Scanner, path: Steps, envelope: Envelope) -> None:
    start = scanner.peek()
    if start not in ("{", "["):
        if (value := scanner.value()) is not None:
            envelope.add(path, value.decode() if isinstance(value, bytes) else str(value))
    elif not envelope.may_be_in(path[-1]):
        scanner.skip()
    elif start == "{":
        for key in scanner.members():
            _read_envelope(scanner, (*path, key), envelope)
    else:
        for _ in scanner.items():
            link = dict(item) if isinstance(item := scanner.value(), tuple) else {}
            if "next" in (link.get("rel"), link.get("relation")):
                envelope.add((*path, "next"), str(link.get("href") or link.get("url") or ""))


@dataclass
class _Survey:
    """The lists in a document that may hold its records."""

    knows: HeaderTest
    top: ListTree
    lists: dict[Steps, set[str]] = field(default_factory=dict)  # lists of objects, each with its known keys
    empty_lists: list[Steps] = field(default_factory=list)
    top_keys: set[str] = field(default_factory=set)  # the known fields of the top object itself
    has_plain_value: bool = False
    has_other_data: bool = False  # in a shape that is no list of records, so the feed is not empty
    owners: set[Steps] = field(default_factory=set)  # the objects that have a list of children
    keys: dict[Steps, set[str]] = field(default_factory=dict)  # of objects: the known plain fields
    parent_lists: set[Steps] = field(default_factory=set)  # lists whose objects have a list of children

    def set_children_aside(self) -> None:
        """A list of children holds no records, but the object that has it may be one."""
        for path in [*self.lists, *self.empty_lists]:
            owner = self._owner(path)
            # The records' own list may have the name of their children's, as `items` often does.
            if owner is not None and (path not in self.parent_lists or self.keys.get(owner)):
                self.lists.pop(path, None)
                self.owners.add(owner)
        self.empty_lists = [path for path in self.empty_lists if self._owner(path) is None]
        for owner in self.owners:
            if owner:
                self.lists[owner] = {*self.keys.get(owner, ()), self.top.lists[0].name}
            else:
                self.top_keys.add(self.top.lists[0].name)
                self.has_plain_value = True

    def _owner(self, path: Steps) -> Steps | None:
        """The path of the object whose list of children this is, if it is one."""
        starts = range(len(path) if self.top.lists else 0)
        return next((path[:at] for at in starts if self.top.list_at(".".join(path[at:]))), None)

    def visit(self, scanner: Scanner, path: Steps) -> None:
        if scanner.peek() == "{" and self.top.list_at(".".join(path)):  # a list of one
            scanner.skip()
            self.owners.add(())
        elif scanner.peek() == "{":
            for key in scanner.members():
                self.visit(scanner, (*path, *key.split(".")))
        elif scanner.peek() == "[":
            count = 0
            items = chain.from_iterable(scanner.run(in_list=True).values for _ in scanner.items())
            for count, item in enumerate(items, 1):
                if count <= _SAMPLE_RECORDS and isinstance(item, tuple):
                    self.lists.setdefault(path, set()).update(key for key, _ in item if self.knows(key))
                    if any(self.top.list_at(key) or self.top.list_within(key) for key, _ in item):
                        self.parent_lists.add(path)
            self.empty_lists += [] if count else [path]
            self.has_other_data |= bool(count)
        else:
            scanner.value()
            self.has_plain_value |= len(path) == 1
            self.has_other_data |= len(path) > 1 and any(map(self.knows, path))
            self.top_keys.update(filter(self.knows, [".".join(path)]))
            if self.top.lists and self.knows(path[-1]):
                self.keys.setdefault(path[:-1], set()).add(path[-1])


def _find_records(scanner: Scanner, name: str, is_known: HeaderTest, top: ListTree) -> Steps:
    """The path of the one list that fits the table better than the top object does; else the top."""
    if scanner.peek() != "{":
        return ()
    survey = _Survey(lru_cache(2**12)(is_known), top)
    survey.visit(scanner, ())
    survey.set_children_aside()
    top_matches, is_one_of_many = len(survey.top_keys), bool(scanner.peek())
    if () in survey.owners and not survey.parent_lists & survey.lists.keys():
        return ()
    fitting = [path for path, keys in survey.lists.items() if keys]
    if not fitting and survey.has_plain_value and (top_matches or is_one_of_many):
        return ()
    choices = fitting or list(survey.lists) or ([] if survey.has_other_data else survey.empty_lists)
    if len(choices) == 1 and (not top_matches or len(survey.lists.get(choices[0], ())) > top_matches):
        return choices[0]
    is_flat = survey.has_plain_value and not choices and not survey.empty_lists
    if is_flat or top_matches > max(map(len, survey.lists.values()), default=0):
        return ()
    if not choices:
        raise FeedError(
            f'{name} holds no list of records, such as [{{"sku": "A", "qty": 1}}]. From pandas, write it '
            "with orient='records'. "
            + advice("Otherwise give {records} their path, or '$' if the object is one record.")
        )
    paths = [".".join(path) for path in choices[:_MAX_SHOWN]] + ["'$' (the whole object)"] * bool(top_matches)
    raise FeedError(
        f"{name} may have its records at {' or at '.join(paths)}. " + advice("Choose with {records}.")
    )


def _values_at(value: object, steps: tuple[str, ...]) -> Iterator[object]:
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, steps) if steps else [item]
    elif not steps:
        yield value
    else:
        inner = [item for key, item in value if key == steps[0]] if isinstance(value, tuple) else []
        if not inner:
            raise KeyError(steps[0])
        for item in inner:
            yield from () if item is None else _values_at(item, steps[1:])
