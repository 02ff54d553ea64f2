"""Editing an exported file as a person would, and passing it through LibreOffice."""

import csv
import shutil
import subprocess

import openpyxl
import pytest

_LOCALE = """<?xml version="1.0"?>
<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Setup/L10N">
<prop oor:name="ooSetupSystemLocale" oor:op="fuse"><value>{}</value></prop></item>
</oor:items>
"""


def read_rows(path):
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))
    headers, *rows = openpyxl.load_workbook(path).worksheets[0].values
    return [dict(zip(headers, row, strict=True)) for row in rows]


def write_rows(path, rows):
    headers = list(rows[0])
    lines = [headers, *([row.get(header) for header in headers] for row in rows)]
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(lines)
    else:
        book = openpyxl.Workbook()
        for cells in lines:
            book.active.append(cells)
        book.save(path)
    return path


def edit(path, edits, added=()):
    """`edits` has the new cells of each row, by its number from 0."""
    rows = [row | edits.get(number, {}) for number, row in enumerate(read_rows(path))]
    return write_rows(path, [*rows, *added])


def saved_by_libreoffice(path, locale, as_format, *options):
    """Open the file and save it, as a user with that locale."""
    if not (program := shutil.which("soffice")):
        pytest.skip("LibreOffice is not installed")
    profile, saved = path.parent / f"profile-{locale}", path.parent / f"saved-{locale}"
    (profile / "user").mkdir(parents=True, exist_ok=True)
    (profile / "user" / "registrymodifications.xcu").write_text(_LOCALE.format(locale))
    command = [program, f"-env:UserInstallation={profile.as_uri()}", "--headless", *options]
    subprocess.run([*command, "--convert-to", as_format, "--outdir", saved, path], check=True, timeout=300)
    return saved / f"{path.stem}.{as_format.partition(':')[0]}"
