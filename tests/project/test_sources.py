"""`sources`, the kinds of feed, and exports."""

import pytest

HEAD = """\
version: 1
connections: {shop: shop.db, erp: erp.db}
sources: {erp: {connection: erp}, drop: {path: in}, api: {python: "api:rows"}}
imports:
"""


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("from: {source: erpp, table: t}", "Did you mean erp"),
        ("from: {connection: nope, table: t}", "not defined"),
        ("from: {source: erp}", "needs `table` or `query`"),
        ("from: {source: erp, table: t, query: q}", "query does not go with"),
        ("from: {source: erp, table: t, delimiter: x}", "delimiter does not go with"),
        ("from: {source: erp, connection: shop, table: t}", "connection does not go with"),
        ("from: {source: drop, table: t}", "needs `path`"),
        ("from: {source: api, path: a.csv}", "path does not go with"),
        ("from: {query: select 1}", "needs a `connection`"),
        ("from: {source: erp, table: t, incremental: true}", "needs `column`"),
        ("from: {source: erp, table: t, incremental: {column: c, lookback: soon}}", "takes a time"),
        ("from: {source: erp, table: t, incremental: {column: c, keys: k}}", "serves only `prune`"),
        ("from: {source: erp, table: t, incremental: c}, mode: replace", "cannot be replace"),
        ("from: {source: erp, table: t, incremental: c}, mode: append, writers: 2", "would repeat rows"),
        ("from: {source: api, incremental: {column: c, keys: k}}", "only for a database"),
        ("from: {path: in/, incremental: c}", "just true"),
        ("from: {query: q, feeds: {a: {path: a.csv, incremental: true}}}", "read whole"),
        ("from: a.csv, into: {file: a.xml}", "ends in .parquet"),
        ("from: a.csv, into: {file: a.csv}", "its own feed"),
        ("from: a.csv, into: {file: b.csv}, where: x", "as they are"),
    ],
)
def test_mistakes(project, entry, words):
    into = "" if "into" in entry else ", into: shop.t"
    (problem,) = project(f"{HEAD}  it: {{{entry}{into}}}\n").problems
    assert (problem.place.line, words in problem.message) == (5, True), problem


def test_imports_of_one_feed_agree_on_its_cursor(project):
    entry = "  %s: {from: {source: erp, table: t, incremental: %s}, into: shop.t}\n"
    (problem,) = project(HEAD + entry % ("a", "x") + entry % ("b", "y")).problems
    assert (problem.place.line, "shares its feed with a" in problem.message) == (6, True)


def test_paths_are_relative_to_their_source_and_project(project, tmp_path):
    found = project(
        f"lake: far\nretention: 30d\n{HEAD}  it: {{from: {{source: drop, path: a.csv}}, into: shop.t}}"
    )
    assert found.imports["it"].source.paths == (f"{tmp_path}/in/a.csv",)
    assert (found.lake, found.retention.days) == (f"{tmp_path}/far", 30)
