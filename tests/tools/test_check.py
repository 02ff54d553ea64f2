import json
from textwrap import dedent

import pytest

from inlade.tools.check.project import check_project

SCHEMA = """
    create table brand (id integer primary key, code text not null unique);
    create table product (
        id integer primary key, code text not null unique, name text not null, price numeric(8, 2),
        note text, brand_id bigint references brand (id)
    )
"""


@pytest.fixture
def check(db, write):
    """Checks imports whose lines end in `# SEVERITY: words`, and holds the findings equal to those."""
    db.execute(SCHEMA)
    write("feed.csv", "code,name,price\na,A,1\n")

    def check(imports, alias=None):
        text = f"version: 1\nconnections:\n  db: '{db.url}'\n{dedent(imports).lstrip()}"
        findings = check_project(write("inlade.yaml", text), alias).findings
        expected = [
            (number, *note.split(": ", 1))
            for number, line in enumerate(text.splitlines(), 1)
            for note in line.split(" # ")[1:]
        ]
        assert [(each.place.line, each.severity) for each in findings] == [each[:2] for each in expected], (
            findings
        )
        for finding, (_, _, words) in zip(findings, expected, strict=True):
            assert words in finding.message
            assert "--" not in finding.message

    return check


def test_every_problem_is_reported_at_once_with_its_line(check):
    check("""
        imports:
          misspelt:
            from: feed.csv
            into: db.product
            colums: {} # error: columns
          no_table:
            from: feed.csv
            into: db.produce # error: product
          no_columns:
            from: feed.csv
            into: db.product
            columns:
              colour: {value: red} # error: colour
              size: {value: XL} # error: size
              note: remark # error: remark
          bad_sql:
            from: feed.csv
            into: db.product
            where: price >> # error: price >>
            checks:
              known: cost::int > 0 # error: cost
            columns:
              note: {sql: no_such_function(name)} # error: no_such_function
          bad_formats:
            from:
              path: feed.csv
              timezone: Mars/Olympus # error: Mars/Olympus
            into: db.product
            columns:
              price: {value: cheap} # error: cheap
          no_hook:
            from: feed.csv
            into: db.product
            after: absent:report # error: absent
    """)


def test_an_unfilled_mandatory_column_is_named_with_the_key_that_fills_it(check, write):
    write("short.csv", "code\na\n")
    check("""
        imports:
          short: # error: name
            from: short.csv
            into: db.product
    """)


def test_warnings(check, write):
    write("wide.csv", "code,name,prise\na,A,1\n")
    check("""
        imports:
          unindexed:
            from: feed.csv
            into: db.product
            key: [name] # warning: No index
          not_there_yet:
            from: later/*.csv # warning: No file matches
            into: db.product
          unknown_header:
            from: wide.csv # warning: prise
            into: db.product
    """)


def test_a_table_that_several_imports_write_is_pruned_only_within_a_scope(check):
    check("""
        imports:
          whole:
            from: feed.csv
            into: db.product
            prune: true # error: scoped
          scoped:
            from: feed.csv
            into: db.PRODUCT
            prune: {scope: {note: ours}}
    """)


def test_connections_that_do_not_answer(check):
    check("""
        # Indented under `connections`.
          gone: sqlite:///gone.db # error: gone.db
          unset: ${INLADE_TEST_UNSET} # warning: INLADE_TEST_UNSET
        imports:
          it:
            from: feed.csv
            into: gone.product
            where: cost > 0 # error: cost
    """)


def test_the_command_writes_nothing_and_calls_no_hook(lite, write, cli, home):
    lite.execute(SCHEMA)
    write("feed.csv", "code,name\na,A\n")
    write("hooks.py", "def fail(context):\n    raise RuntimeError\n")
    project = f"version: 1\nconnections: {{db: '{lite.url}'}}\nimports:\n  it:\n    from: feed.csv\n"
    write("inlade.yaml", project + "    into: db.product\n    before: hooks:fail\n")
    stored = lite.path.read_bytes()
    assert cli("check").returncode == 0
    assert lite.path.read_bytes() == stored
    assert not home.exists()

    write("inlade.yaml", project + "    into: db.nothing\n")
    plain, as_json = cli("check"), cli("check", "--json")
    assert (plain.returncode, as_json.returncode) == (2, 2)
    assert plain.stdout.startswith("inlade.yaml:6: error: it: ")
    (problem,) = json.loads(as_json.stdout)["problems"]
    assert (problem["file"], problem["line"], problem["import"]) == ("inlade.yaml", 6, "it")


def test_a_databases_feeds_are_checked_without_reading_rows(check):
    check("""
        sources:
          erp: {connection: db, tables: [brand, "zz*"]} # error: zz*
        imports:
          sound: {from: {source: erp, table: brand, incremental: id}, into: db.brand, columns: {id: false}}
          no_table: {from: {source: erp, table: brnd}, into: db.brand} # error: Did you mean brand
          no_cursor: {from: {source: erp, table: product, incremental: at}, into: db.brand} # error: 'at'
          bad_query: {from: {connection: db, query: select nope from brand}, into: db.brand} # error: nope
          export: {from: {connection: db, table: gone}, into: {file: out.csv}} # error: gone
    """)


def test_no_is_false_and_may_have_been_meant_as_a_column(check):
    check("""
        imports:
          unsure:
            from: {connection: db, table: brand, select: code, incremental: no} # warning: {column: no}
            into: db.brand
          plain: {from: {connection: db, table: brand, select: code, incremental: false}, into: db.brand}
          files: {from: {path: feed.csv, incremental: no}, into: db.product}
    """)


def test_an_incremental_append_is_not_loaded_in_full_by_a_plan(check):
    check("""
        imports:
          log: {from: {path: feed.csv, incremental: true}, into: db.product, mode: append}
          keyed: {from: {path: feed.csv, incremental: true}, into: db.product}
          meant:
            {from: {path: feed.csv, incremental: true}, into: db.product, mode: append, guards: {repeat: no}}
        plans:
          weekly: {imports: log, schedule: [{every: 1h}, {every: 7d, load: full}]} # error: add its rows again
          staged: {imports: log, load: staged} # error: `load: staged` would add
          fine: {imports: [keyed, meant], schedule: {every: 7d, load: full}}
    """)
