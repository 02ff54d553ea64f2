"""Writes workbooks for tests."""

import io
import zipfile
from xml.sax.saxutils import escape

import openpyxl

_ODS = """<?xml version="1.0"?>
<office:document-content xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
  xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"
  xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0"
  xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0">
<office:body><office:spreadsheet>
<table:table table:name="Sheet">{}</table:table>
</office:spreadsheet></office:body>
</office:document-content>"""


def xlsx(rows=None, merges=(), **sheets):
    """`rows` is the one sheet; or each keyword names one."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, own in (sheets or {"Sheet": rows}).items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name.startswith("_") else "visible"
        for row in own:
            sheet.append(list(row))
        for cells in merges:
            sheet.merge_cells(cells)
    book.save(content := io.BytesIO())
    return content.getvalue()


def ods(rows):
    """A row is its cells' XML, or a list of texts."""

    def cell(text):
        spaces = {"\r": "&#13;", "\t": "<text:tab/>", "\n": "</text:p><text:p>"}
        content = f"<text:p>{escape(text, spaces)}</text:p>"
        return f'<table:table-cell office:value-type="string">{content}</table:table-cell>'

    cells = (row if isinstance(row, str) else "".join(map(cell, row)) for row in rows)
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr(
            "content.xml", _ODS.format("".join(f"<table:table-row>{c}</table:table-row>" for c in cells))
        )
    return content.getvalue()


def edited(content, part, old, new):
    """The archive with one text replaced in one of its parts."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as source,
        zipfile.ZipFile(made := io.BytesIO(), "w") as archive,
    ):
        assert old in source.read(part)
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(old, new) if name == part else source.read(name))
    return made.getvalue()
