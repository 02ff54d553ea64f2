"""Tells whether two processes have the same project, so that one can do the other's jobs."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from modulefinder import ModuleFinder
from pathlib import Path

from inlade.project.definitions import ProjectFile
from inlade.project.document import Document, Scalar, Tree

# Each machine may log in as a user of its own, and no digest of a password is stored.
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|[?&](?:user|password|application_name)=[^&]*")


def digest_of_documents(documents: Sequence[Document]) -> str:
    digest = hashlib.sha256()
    for document in documents:
        tree, file = document.tree, document.folder / Path(document.places[()].file).name
        if isinstance(tree, dict):
            tree = {key: value for key, value in tree.items() if key != "state"}
        texts = [*file.read_text("latin-1").splitlines(), *_texts(tree)]
        digest.update(ascii([_CREDENTIALS.sub("", text) for text in texts]).encode())
    return digest.hexdigest()


def fingerprint(project: ProjectFile) -> str:
    """Of the project's files as they were read, and of its hooks' files as they are now."""
    digest = hashlib.sha256(f"{version('inlade')} {project.digest}".encode())
    finder = ModuleFinder([str(project.folder)])
    for module in project.hook_modules:
        with suppress(Exception):  # calling the hook will tell what is wrong
            finder.import_hook(module)
    files = {Path(file) for each in finder.modules.values() if (file := getattr(each, "__file__", None))}
    for module in project.hook_modules:
        files.add(project.folder / f"{module.replace('.', '/')}.py")
    for file in sorted(files):
        with suppress(OSError):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:24]


def _texts(tree: Tree) -> Iterator[str]:
    if isinstance(tree, Scalar):
        yield tree.text
    elif isinstance(tree, dict | list):
        yield "("
        for key, value in tree.items() if isinstance(tree, dict) else (("-", each) for each in tree):
            yield key
            yield from _texts(value)
        yield ")"
