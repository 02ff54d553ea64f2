"""Detects that an API's answer is only one page of its records, from the fields around them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from inlade.errors import FeedError
from inlade.model.feeds import Feed, PageCounts

Path = tuple[str, ...]

# Names are compared in lower case and without punctuation, so `@odata.nextLink` is `odatanextlink`.
_NEXT = re.compile(
    r"(?:odata)?next(?:page|records)?(?:link|url|uri|href|token|cursor|marker|offset)|nextpage"
    r"|(?:next)?continuationtoken|resumptiontoken"
)
_PAGING = re.compile(r"links?|paging|pagination|pageinfo|pages?|cursors?")
_METADATA = re.compile(r"(?:response|result|search)?(?:meta|metadata|info)|next")
_URL = re.compile(r"https?://|[/?]|[\w./-]+\?\w+=")
_HAS_MORE = re.compile(
    r"has(?:more|next)(?:pages?|results|items|records)?|more(?:results|records)?|istruncated"
    r"|exceededtransferlimit"
)
_LINKS = {"next", "previous", "prev"}
_IS_LAST = {"islast", "islastpage", "lastpage", "last"}
_PAGE_COUNTS = {"totalpages", "pagecount", "lastpage", "nbpages", "numpages", "pages"}
_PAGE_NUMBERS = {"page", "currentpage", "pagenumber", "number"}
_PAGE_SIZES = {"limit", "perpage", "pagesize", "maxresults", "itemsperpage"}
_OFFSETS = {"offset", "skip", "startat", "startindex"}
_RECORD_COUNTS = {"totalcount", "totalresults", "totalrecords", "totalelements", "odatacount"}
_LOOSE_COUNTS = {"total", "count", "totalitems"}  # a sum of money or goods, unless paging is in sight
_MAX_VALUES = 1000


class Envelope:
    """The scalar fields around the records of one document, such as `total` and `links.next`."""

    def __init__(self, records: int = 0, pages: int = 1) -> None:
        """`records` counts those of the file's earlier documents. `pages` includes this document."""
        self.records = records
        self.pages = pages
        self._values: dict[Path, str] = {}

    @staticmethod
    def may_be_in(name: str) -> bool:
        """Whether an object of this name describes the answer. Other objects may be paged separately."""
        return any(pattern.fullmatch(_normalised(name)) for pattern in (_PAGING, _METADATA, _NEXT))

    def add(self, path: Path, text: str) -> None:
        if path and len(self._values) < _MAX_VALUES:
            self._values[path] = text.strip()

    def next_page(self) -> str | None:
        """The field that shows that more records follow these, if one does."""
        groups = self._groups()
        flags = {path: _more_flag(path, groups[path[:-1]]) for path in self._values}
        if False in flags.values() and True not in flags.values():
            return None  # a cursor beside `has_more: false` is for later changes
        for path, text in self._values.items():
            if (
                flags[path]
                or _is_next(path, text)
                or _total_exceeds_page(path, groups[path[:-1]], self.records)
            ):
                return ".".join(path)
        return None

    def annotate(self, feed: Feed) -> Feed:
        """The feed, with this envelope's sign of a next page and its stated totals."""
        groups, stated = self._groups(), {}
        for path in self._values:
            siblings = groups[path[:-1]]
            has_link = any(
                _normalised(name) in _LINKS and _URL.match(text) for name, text in siblings.items()
            )
            if count := _stated_count(path, siblings, has_link):
                stated[count[0]] = count[1], ".".join(path)
        counts = PageCounts({"records": self.records, "pages": self.pages}, stated)
        return replace(feed, layout=replace(feed.layout, next_page=self.next_page()), page_counts=counts)

    def _groups(self) -> dict[Path, dict[str, str]]:
        groups: dict[Path, dict[str, str]] = {}
        for path, text in self._values.items():
            groups.setdefault(path[:-1], {})[path[-1]] = text
        return groups


def missing_pages(files: Collection[PageCounts]) -> str | None:
    """The field whose stated total is more than these files hold together, if there is one."""
    for unit in ("records", "pages"):
        # Take the lowest total, as the source may have grown while its pages were fetched.
        if stated := min((file.stated[unit] for file in files if unit in file.stated), default=None):
            total, field = stated
            return field if total > sum(file.received[unit] for file in files) else None
    return None


def one_page_error(name: str, sign: str) -> FeedError:
    return FeedError(
        f"{name} answered with one page of several, as its {sign} shows, and Inlade does not follow pages. "
        "Ask for all records in one answer, save every page and load those files together, or yield the "
        "records from a Python function."
    )


def _normalised(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _number(fields: Mapping[str, str], names: set[str]) -> int | None:
    texts = (text for name, text in fields.items() if _normalised(name) in names)
    return next((int(text) for text in texts if re.fullmatch(r"[0-9]{1,18}", text)), None)


def _more_flag(path: Path, siblings: Mapping[str, str]) -> bool | None:
    """Whether a flag such as `has_more` or `is_last` says that more follow. None for other fields."""
    name, text = _normalised(path[-1]), siblings[path[-1]].lower()
    if text not in ("true", "false"):
        return None
    if _HAS_MORE.fullmatch(name):
        return text == "true"
    is_flag = name in _IS_LAST and (name != "last" or _number(siblings, {"totalpages"}) is not None)
    return text == "false" if is_flag else None


def _is_next(path: Path, text: str) -> bool:
    names = list(map(_normalised, path))
    if text.lower() in ("", "0", "-1", "false", "null", "none"):
        return False
    if any(map(_NEXT.fullmatch, names[-2:])):
        return True
    if "next" not in names[-2:]:
        return False
    # A bare `next` may be a date or a name.
    return bool(_URL.match(text)) or any(map(_PAGING.fullmatch, names[: names.index("next")]))


def _stated_count(path: Path, siblings: Mapping[str, str], is_paged: bool = False) -> tuple[str, int] | None:
    """The unit and the number, if the field says how many records or pages there are in all."""
    name = _normalised(path[-1])
    if (count := _number({name: siblings[path[-1]]}, {name})) is None:
        return None
    is_paged |= _number(siblings, _PAGE_SIZES | _OFFSETS) is not None
    is_paged |= any(_PAGING.fullmatch(_normalised(parent)) for parent in path[:-1])
    if name in _PAGE_COUNTS:  # a book has `pages` too
        is_paged |= _number(siblings, _PAGE_NUMBERS - {"number"}) is not None
        return ("pages", count) if is_paged or name in ("totalpages", "lastpage") else None
    return ("records", count) if name in _RECORD_COUNTS or (name in _LOOSE_COUNTS and is_paged) else None


def _total_exceeds_page(path: Path, siblings: Mapping[str, str], records: int) -> bool:
    if (stated := _stated_count(path, siblings)) is None:
        return False
    (unit, count), page = stated, _number(siblings, _PAGE_NUMBERS) or 1
    if unit == "pages":
        return count > page
    offset = _number(siblings, _OFFSETS)
    before = offset if offset is not None else (page - 1) * (_number(siblings, _PAGE_SIZES) or 0)
    return count > before + records
