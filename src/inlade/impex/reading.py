"""ImpEx files, wherever they lie, read and parsed."""

import glob
import os
from collections.abc import Sequence
from contextlib import closing
from typing import BinaryIO, cast

from inlade.impex.language.parsing import parse_stream
from inlade.impex.language.syntax import ImpexFile, Reading
from inlade.sources.finding import find_files
from inlade.sources.remote import Remote
from inlade.sources.streams import open_file


def find_impex(sources: Sequence[str], remote: Remote | None = None) -> list[str]:
    """A folder stands for its .impex files, in the order of their names."""
    return find_files(
        [os.path.join(glob.escape(each), "*.impex") if os.path.isdir(each) else each for each in sources],  # noqa: PTH112, PTH118 (keeps the spelling)
        remote,
    )


def read_files(
    paths: Sequence[str], reading: Reading, header: str | None = None, remote: Remote | None = None
) -> list[ImpexFile]:
    """With `header`, a stored one, the files hold plain CSV rows."""
    files = []
    with closing(Remote()) as own:
        for path in paths:
            with open_file(path, remote or own) as file:
                files.append(parse_stream(cast("BinaryIO", file.stream), path, reading, header))
    return files
