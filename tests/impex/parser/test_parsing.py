"""Statements, headers, macros and scripts, each rule on a file of a few lines."""

import io
import logging

import pytest

from inlade.cli.render.impex import report
from inlade.errors import FeedError, UsageError
from inlade.impex.parser.document import parse_stream, parse_text
from inlade.impex.parser.syntax import ImpexReadOptions, Mode, Need

HEADER = "INSERT_UPDATE Item;code[unique=true];name\n"


def parse(text, **reading):
    return parse_text(text, "a.impex", ImpexReadOptions(**reading))


def rows(file):
    assert file.errors == ()
    return [row.cells for block in file.blocks for row in block.rows]


def header(text):
    file = parse(text)
    assert file.errors == ()
    return file.blocks[-1].header


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (";a;b", [["", "a", "b"]]),
        ("  ; a \t;  b c ", [["", "a", "b c"]]),
        (';"a;b";  "say ""hi""" ', [["", "a;b", 'say "hi"']]),
        (';a;" kept "', [["", "a", " kept "]]),
        (';a;"one\n# two\n\n;three"', [["", "a", "one\n# two\n\n;three"]]),
        (';a;5" disk', [["", "a", '5" disk']]),
        (";a;one \\\ntwo", [["", "a", "one two"]]),
        (';a;\\\n  "b;c"', [["", "a", "b;c"]]),
        (';a;"one\\\ntwo"', [["", "a", "one\\\ntwo"]]),
        ('# a "comment \\\n;a;#b', [["", "a", "#b"]]),
        (";;;\n ; ;\n\n;a", [["", "a"]]),
        ("Special;a;b", [["Special", "a", "b"]]),
        ("Updated;a;b", [["Updated", "a", "b"]]),
        (";a;one\u2028two\x0cthree", [["", "a", "one\u2028two\x0cthree"]]),
    ],
)
def test_rows(text, expected):
    assert rows(parse(HEADER + text)) == expected


def test_a_row_has_the_line_that_opens_it():
    (block,) = parse(f'\n{HEADER};a;"x\ny"\n;b;\\\nz\n;c').blocks
    assert (block.line, [row.line for row in block.rows]) == (2, [3, 5, 7])


def test_only_surplus_cells_that_hold_text_are_warned_of():
    file = parse(HEADER + ';a;b;;;\n;a;b;;extra\n;"a";b;more')
    assert [(note.line, note.message.split(": ")[1]) for note in file.warnings] == [
        (3, "'extra' is ignored."),
        (4, "'more' is ignored."),
    ]


@pytest.mark.parametrize("mode", Mode)
def test_modes_and_modifiers_ignore_case(mode):
    found = header(f"{mode.lower()} Item[BatchMode=TRUE];code[UNIQUE=True]")
    assert found.mode is mode
    assert found.modifiers.is_on("batchmode")
    assert found.columns[0].attribute.modifiers.is_on("unique")


@pytest.mark.parametrize(
    ("written", "pairs"),
    [
        ("[a=1,b=2]", {"a": "1", "b": "2"}),
        ("[ a = 1 ] [b=2]", {"a": "1", "b": "2"}),
        ("[default='x, [y]; z']", {"default": "x, [y]; z"}),
        ("[default='it's',a='it''s']", {"default": "it's", "a": "it's"}),
        ("[default=]", {"default": ""}),
        ("[a=1][a=2]", {"a": "2"}),
        ("[dateformat=dd.MM.yyyy HH:mm]", {"dateformat": "dd.MM.yyyy HH:mm"}),
        ("[dateformat=yyyy-MM-dd'T'HH:mm]", {"dateformat": "yyyy-MM-dd'T'HH:mm"}),
        ("[map-delimiter=;]", {"map-delimiter": ";"}),
    ],
)
def test_modifiers(written, pairs):
    assert dict(header(f"UPDATE Item;a{written}").columns[0].attribute.modifiers.pairs) == pairs


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("a;;b", [1, 3]),
        ("a;b[virtual=true,default=x];c", [1, None, 2]),
        ("a[pos=2];b[pos=1]", [2, 1]),
    ],
)
def test_the_cell_of_each_column(columns, cells):
    assert [column.cell for column in header(f"UPDATE Item;{columns}").columns] == cells


def test_references_labels_and_special_columns():
    text = "INSERT Item;&ref;owner(Principal.uid);v(catalog(id[default=x]),version);to(&ref);@media[a=b]"
    label, owner, version, to, media = (column.attribute for column in header(text).columns)
    assert (label.sigil, label.name, media.sigil, media.name) == ("&", "ref", "@", "media")
    assert (owner.parts[0].type, owner.parts[0].name) == ("Principal", "uid")
    assert [leaf.name for leaf in version.leaves] == ["id", "version"]
    assert to.parts == (label,)


def test_unique_inside_brackets_makes_no_key():
    (column,) = header("UPDATE Item;unit(code[unique=true])").columns
    assert not column.attribute.modifiers.is_on("unique")


@pytest.mark.parametrize(
    ("macros", "cell", "expected"),
    [
        ("$a=x", "$a-$a", "x-x"),
        ("$a = x ;; ", "$a", "x"),
        ("$a=x\n$a=y", "$a", "y"),
        ("$b=<$a>\n$a=x\n$a=y", "$b", "<y>"),
        ("$cat=x\n$catalog=y", "$catalogs $cats", "ys xs"),
        ("$a=x", "$A $5 $ $nothing", "$A $5 $ $nothing"),
        ("$a=x;y", "$a", "x;y"),
        ('$a="x;y"', '"$a"', "x;y"),
        ("$a=x\\\ny", "$a", "xy"),
        ("$a=", "<$a>", "<>"),
        ("$a=$config-shop.url/p", "$a", "https://shop/p"),
        ("", "$config-shop.url.html", "https://shop.html"),
    ],
)
def test_macros(macros, cell, expected):
    file = parse(f"{macros}\n{HEADER};{cell}", properties={"shop.url": "https://shop"})
    assert rows(file) == [["", expected]]


def test_a_macro_is_read_where_it_is_used():
    assert rows(parse(f"$a=x\n{HEADER};$a\n$a=y\n;$a")) == [["", "x"], ["", "y"]]


def test_macros_give_columns_modifiers_and_whole_headers():
    written = header("$l=de\n$c=code[unique=true];name[lang=$l]\n$h=UPDATE Item;$c\n$h")
    assert written == header("UPDATE Item;code[unique=true];name[lang=de]")


def test_a_property_without_a_value_is_named_once():
    switch = "UPDATE GenericItem[processor=a.b.ConfigPropertyImportProcessor];pk[unique=true]\n"
    file = parse(f"{switch}{HEADER};$config-a.b\n;$config-a.b")
    assert [(note.line, note.need, note.name) for note in file.unsupported] == [(3, Need.PROPERTY, "a.b")]
    assert (file.headers, len(file.blocks)) == (2, 1)


@pytest.mark.parametrize(
    ("macros", "words"),
    [
        (["$m0=$m1", "$m1=$m0"], "$m0 -> $m1 -> $m0"),
        ([f"$m{n}=$m{n + 1}" for n in range(99)], "more than 50 macros deep"),
        ([*(f"$m{n}=$m{n + 1} $m{n + 1}" for n in range(40)), "$m40=x"], "past 1,048,576 characters"),
    ],
    ids=["cycle", "depth", "doubling"],
)
def test_expansion_is_bounded(macros, words):
    file = parse("\n".join([*macros, HEADER + ";$m0", ";fine"]))
    (error,) = file.errors
    assert (error.line, file.rows) == (len(macros) + 2, 1)
    assert words in error.message


def test_the_growth_of_a_whole_file_is_bounded():
    file = parse(f"$a={'x' * 1000}\n$b={'$a' * 1000}\n{HEADER}" + ";$b\n" * 100)
    assert file.rows < 20
    assert "times as long as it is written" in file.errors[0].message


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (";a\n;b", 1, "no header above it"),
        (HEADER + ';a;"open\n;b;c', 2, "never closed"),
        (HEADER + ';a;"x" y', 2, "follows a cell's closing quote"),
        (HEADER + "stray words", 2, "opens no statement"),
        (HEADER + "INSERT_UPDTE Other;code\n;a", 2, "opens no statement"),
        ("UPDATE ;code\n;a", 1, "a type after UPDATE"),
        ("UPDATE Item;unit(code", 1, "the ) that closes unit("),
        ("UPDATE Item;code[unique=true;name", 1, "never closed"),
        ("UPDATE Item;code[unique]", 1, "= and a value"),
        ("UPDATE Item;code[unique=yes]", 1, "true, false"),
        ("UPDATE Item;a[mode=add]", 1, "append, remove"),
        ("UPDATE Item;a[pos=0]", 1, "must be from 1"),
        ("UPDATE Item;a[default=\u2018x\u2019]", 1, "curly quotes"),
        ("UPDATE Item;$version", 1, "$version, which is not defined"),
        ("UPDATE Item;" + "a(" * 99, 1, "more than 20 references deep"),
        ("UPDATE Item,code[unique=true]", 1, "; before the next column"),
        ("#% if: x\n", 1, "no `#% endif:`"),
        ("#% endif:", 1, "no `#% if:`"),
        ("$START_USERRIGHTS\nType;UID", 1, "no $END_USERRIGHTS"),
        ("#% impex.setLocale(chosen);", 1, "locale cannot be told"),
        ("#% if: x\n#% impex.setLocale(Locale.GERMAN);\n#% endif:", 2, "depends on a condition"),
    ],
)
def test_errors(text, line, words):
    file = parse(text)
    (error,) = file.errors
    assert (error.line, file.rows) == (line, 0)
    assert words in error.message


@pytest.mark.parametrize(
    ("script", "locale"),
    [
        ("#% impex.setLocale( Locale.GERMAN );", "de"),
        ('"#% impex.setLocale(java.util.Locale.FRANCE);";', "fr_FR"),
        ('"#% impex.setLocale(new Locale(""de"", ""CH""));"', "de_CH"),
        ('#%groovy% impex.setLocale(Locale.forLanguageTag("pt-BR"))', "pt_BR"),
    ],
)
def test_a_locale_holds_from_its_line(script, locale):
    file = parse(f"{HEADER};a\n{script}\n;b\n{HEADER};c")
    assert [(block.locale, len(block.rows)) for block in file.blocks] == [("en", 1), (locale, 1), (locale, 1)]
    assert file.unsupported == ()


def test_logging_lines_are_kept():
    file = parse('#% impex.enableCodeExecution(true);\n#% impex.info("a" + "b"); impex.warn("c");')
    logged = [(note.line, note.level, note.message) for note in file.logged]
    assert (logged, file.unsupported) == ([(2, logging.INFO, "ab"), (2, logging.WARNING, "c")], ())


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ('"#% service.run();\nmore();"', [Need.SCRIPT]),
        ("$START_USERRIGHTS;;\nType;UID\n;x\n$END_USERRIGHTS;;", [Need.USER_RIGHTS]),
        (f"#% if: x\n{HEADER};a\n#% endif:", [Need.SCRIPT]),
        ("UPDATE A;a[translator=x.Y];b[cellDecorator=x.Z]", [Need.TRANSLATOR, Need.DECORATOR]),
        ("UPDATE A[processor=x.Y];@a", [Need.PROCESSOR, Need.SPECIAL_COLUMN]),
        ("UPDATE A;@media[translator=x.MediaDataTranslator];b[translator=FileLoaderValueTranslator]", []),
    ],
)
def test_what_cannot_run_is_named(text, needs):
    file = parse(text)
    assert [(note.line, note.need) for note in file.unsupported] == [(1, need) for need in needs]
    assert rows(file) == []


def test_a_misspelt_modifier_is_warned_of_and_a_platform_switch_is_not():
    file = parse("UPDATE A[disable.interceptor.types=validate];a[uniqe=true,forceWrite=true,allownull=true]")
    assert [note.message for note in file.warnings] == [
        "The modifier uniqe of a is not known, and has no effect."
    ]


SAVED = f'$n=Größe\n# note\n{HEADER};a;$n\n;b;"x\ny"\n'


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding", "named"),
    [
        ("", "utf-8", None),
        ("\ufeff", "utf-8", None),
        ("\ufeff", "utf-16-le", None),
        ("\ufeff", "utf-16-be", None),
        ("", "cp1252", "cp1252"),
    ],
)
def test_files_as_editors_save_them(end, mark, encoding, named):
    data = (mark + SAVED.replace("\n", end)).encode(encoding)
    assert parse_stream(io.BytesIO(data), "a.impex", ImpexReadOptions(encoding=named)) == parse(SAVED)


@pytest.mark.parametrize(
    "text",
    [
        SAVED + "\x1a",
        "sep=;\n" + SAVED,
        SAVED.replace("INSERT", "\ufeffINSERT"),
        '$n=Größe;;\n# note;;\nINSERT_UPDATE Item;code[unique=true];name\n;a;$n\n;b;"x\ny"\n;;\n',
        '"$n=Größe";""\n"# note";""\n"INSERT_UPDATE Item";"code[unique=true]";"name"\n"";"a";"$n"\n;b;"x\ny"',
    ],
    ids=["ctrl-z", "hint for Excel", "joined", "padded", "all quoted"],
)
def test_files_as_other_tools_leave_them(text):
    assert rows(parse(text)) == [["", "a", "Größe"], ["", "b", "x\ny"]]


def test_another_encoding_is_not_guessed():
    with pytest.raises(FeedError, match=r"line 2: .*--encoding"):
        parse_stream(io.BytesIO(f"{HEADER};ü".encode("cp1252")), "a.impex", ImpexReadOptions())


def test_csv_rows_under_a_stored_header_are_only_data():
    text = 'code,name\n#1,$a\n"x,y",back\\\nUPDATE a,b\n'
    file = parse_text(text, "a.csv", ImpexReadOptions(delimiter=",", skip_lines=1), "$a=1\n" + HEADER)
    assert rows(file) == [["", "#1", "$a"], ["", "x,y", "back\\"], ["", "UPDATE a", "b"]]
    assert [block.line for block in file.blocks] == [0]


@pytest.mark.parametrize("stored", ["", HEADER + ";a", HEADER + HEADER, "UPDATE A;("])
def test_a_stored_header_is_one_header(stored):
    (error,) = parse_text("a;b", "a.csv", ImpexReadOptions(), stored).errors
    assert (error.line, error.message[:19]) == (0, "Stored header, line")


def test_a_delimiter_is_one_character():
    with pytest.raises(UsageError, match="one character"):
        parse_text("a", "a.csv", ImpexReadOptions(delimiter="::"), HEADER)


def test_the_report():
    (file,) = report([parse(f"{HEADER};a\n#% run()\n#% endif:")])["files"]
    assert file == {
        "path": "a.impex",
        "headers": 1,
        "rows": 1,
        "errors": [{"line": 4, "message": "This `endif:` has no `#% if:` above it."}],
        "unsupported": [{"line": 3, "message": "A script cannot run here: 'run()'."}],
    }
