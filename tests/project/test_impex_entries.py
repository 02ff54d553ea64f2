"""The entries of `imports` that run ImpEx."""

import pytest

from inlade.model.definitions import ImpexDefinition

HEAD = "version: 1\nconnections: {shop: shop.db}\n"
SOURCES = "sources: {db: {connection: shop}, slow: {path: in, refresh: scheduled}, own: {python: 'a:b'}}\n"


def test_every_key_reaches_the_definition(project, tmp_path):
    entry = project(f"""{HEAD}imports:
  levels:
    from: {{path: [rows/, one.txt], delimiter: tab, encoding: latin-1}}
    into: shop
    impex:
      binding: b.yaml
      header: UPDATE Level;code[unique=true]
      skip_lines: 1
      skip_scripts: true
      properties: {{a.b: 01}}
      locale: de-ch
      files: media
""").imports["levels"]
    header = "UPDATE Level;code[unique=true]"
    assert entry.impex == ImpexDefinition(
        tmp_path / "b.yaml", header, 1, True, {"a.b": "01"}, "de_CH", tmp_path / "media"
    )
    assert entry.source.paths == (f"{tmp_path}/rows/*.csv", f"{tmp_path}/one.txt")
    assert (entry.connection, entry.read.delimiter, entry.read.encoding) == ("shop", "tab", "latin-1")


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("in", "{}/in/*.impex"),
        ("in.d", "{}/in.d/*.impex"),
        ("script", "{}/script"),
        ("in/a*", "{}/in/a*"),
        ("a.impex", "{}/a.impex"),
        ("s3://bucket/in/", "s3://bucket/in/*.impex"),
        ("https://example.com/latest", "https://example.com/latest"),
    ],
)
def test_a_folder_means_its_impex_files(project, write, tmp_path, given, meant):
    write("script", "")
    write("in.d/a.impex", "")
    entry = project(f"{HEAD}imports: {{a: {{from: '{given}', into: shop, impex: true}}}}").imports["a"]
    assert entry.source.paths == (meant.format(tmp_path),)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"into": "shop.product"}, "imports.a.into takes just the connection, shop, as ImpEx headers name"),
        ({"into": "shob"}, "imports.a.into names the connection shob, which is not defined. Did you mean"),
        ({"impex": "false"}, "imports.a.impex takes true, or a map"),
        ({"impex": "{bindings: b}"}, "Unknown key bindings in imports.a.impex. Did you mean binding?"),
        ({"impex": "{skip_lines: 1}"}, "imports.a.impex.skip_lines is for plain CSV rows"),
        ({"prune": "true"}, "Unknown key prune in imports.a. It does not go with `impex`"),
        ({"header": "x"}, "Unknown key header in imports.a. It belongs under `impex`"),
        ({"encoding": "x"}, "Unknown key encoding in imports.a. It belongs under `from`"),
        ({"from": "{path: a.csv, delimiter: x}"}, "imports.a.from has `delimiter`, which is for plain CSV"),
        ({"from": "{path: a.csv, header_row: 2}"}, "imports.a.from.header_row does not go with `impex`. To"),
        ({"from": "{path: a.csv, incremental: true}"}, "imports.a.from.incremental does not go with"),
        ({"from": "{source: db, table: t}"}, "imports.a.from.table does not go with `impex`."),
        ({"from": "{source: own}"}, "imports.a.from needs `path`, as ImpEx comes in files."),
        ({"from": "{source: slow, path: a.impex}"}, "imports.a.from.source has `refresh: scheduled`"),
    ],
)
def test_what_does_not_go_with_impex_is_refused(project, keys, message):
    entry = {"from": "a.impex", "into": "shop", "impex": "true"} | keys
    lines = "".join(f"    {key}: {value}\n" for key, value in entry.items())
    [problem] = project(f"{HEAD}{SOURCES}imports:\n  a:\n{lines}").problems
    assert problem.message.startswith(message)
    assert problem.place.line == 6 + list(entry).index(next(iter(keys)))
