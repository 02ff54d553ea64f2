"""Tells whether two processes have the same project, so that one can do the other's jobs."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from modulefinder import ModuleFinder
from pathlib import Path

from inlade.project.definitions import ProjectFile
from inlade.project.yaml.document import Document, Scalar, Tree

# Each machine may log in as a user of its own, and no digest of a password is stored.
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|[?&](?:user|password|application_name)=[^&]*|password: *[^\s,}]*")
_OWN_VALUES = ("state", "identities", "notices")  # each machine may fill their variables in its own way

Code = dict[str, bytes]  # by the path of each file


def digest_of_documents(documents: Sequence[Document]) -> str:
    digest = hashlib.sha256()
    for document in documents:
        tree, file = document.tree, document.folder / Path(document.places[()].file).name
        if isinstance(tree, dict):
            tree = {key: value for key, value in tree.items() if key not in _OWN_VALUES}
        texts = [*file.read_text("latin-1").splitlines(), *_texts(tree)]
        digest.update(ascii([_CREDENTIALS.sub("", text) for text in texts]).encode())
    return digest.hexdigest()


def code_files(project: ProjectFile) -> list[str]:
    """List the hooks' modules, and the files of the project that these import. Some may not exist."""
    finder = ModuleFinder([str(project.folder)])
    modules = {hook.spec.partition(":")[0] for hook in project.hooks}
    for module in modules:
        with suppress(Exception):  # calling the hook will tell what is wrong
            finder.import_hook(module)
    files = {file for module in finder.modules.values() if (file := getattr(module, "__file__", None))}
    return sorted(files | {str(project.folder / f"{name.replace('.', '/')}.py") for name in modules})


def code_of(project: ProjectFile) -> Code:
    code = {}
    for file in code_files(project):
        with suppress(OSError):
            code[file] = Path(file).read_bytes()
    return code


def fingerprint(project: ProjectFile, code: Code | None = None) -> str:
    """Hash the project's files as they were read, and its hooks' code: by default, as it is now."""
    digest = hashlib.sha256(f"{version('inlade')} {project.digest}".encode())
    for text in (code_of(project) if code is None else code).values():
        digest.update(text)
    return digest.hexdigest()[:24]


def _texts(tree: Tree) -> Iterator[str]:
    if isinstance(tree, Scalar):
        yield tree.text
    elif isinstance(tree, dict | list):
        yield "("
        for key, value in tree.items() if isinstance(tree, dict) else (("-", item) for item in tree):
            yield key
            yield from _texts(value)
        yield ")"
