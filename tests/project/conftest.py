"""Fixtures that write a project and read it."""

import textwrap

import pytest

from inlade.project.reader import read_project

HEAD = "version: 1\nconnections: {shop: shop.db}\n"


@pytest.fixture
def project(write):
    """Read this text as inlade.yaml."""

    def project(text):
        return read_project(write("inlade.yaml", textwrap.dedent(text) if isinstance(text, str) else text))

    return project


@pytest.fixture
def with_import(project):
    """Read a project with the import `stock`, whose given keys start on line 5."""

    def with_import(keys):
        lines = textwrap.dedent(keys).strip("\n").splitlines()
        for needed in ("from: stock.csv", "into: shop.stock"):
            if not any(line.startswith(needed[:5]) for line in lines):
                lines.append(needed)
        return project(f"{HEAD}imports:\n  stock:\n" + "".join(f"    {line}\n" for line in lines))

    return with_import


@pytest.fixture
def stock(with_import):
    """The import with these keys, which must have no problem."""

    def stock(keys):
        found = with_import(keys)
        assert found.problems == ()
        return found.imports["stock"]

    return stock


@pytest.fixture
def problem(with_import):
    """The one problem of the import with these keys."""

    def problem(keys):
        found = with_import(keys)
        assert found.imports == {}
        [only] = found.problems
        return str(only)

    return problem
