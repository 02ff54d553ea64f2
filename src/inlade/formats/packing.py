"""The limit on how far packed data may unfold, and what is damage in it."""

import zipfile
import zlib
from lzma import LZMAError

from inlade.errors import FeedError

MAX_RATIO = 500
_ALWAYS_ALLOWED = 100 * 2**20  # bytes

DAMAGE = (EOFError, OSError, zlib.error, LZMAError, zipfile.BadZipFile, NotImplementedError)


def check_ratio(packed: int, unpacked: int, name: str) -> None:
    if unpacked > max(_ALWAYS_ALLOWED, packed * MAX_RATIO):
        raise FeedError(
            f"{name} unpacks to more than {MAX_RATIO} times its size, which is the limit past "
            f"{_ALWAYS_ALLOWED // 2**20} MB. If you trust it, unpack it first."
        )


def check_archive(archive: zipfile.ZipFile, size: int, name: str) -> None:
    """By the declared sizes. `zipfile` gives no more than those, and fails a member that had more."""
    check_ratio(size, sum(each.file_size for each in archive.infolist()), name)
