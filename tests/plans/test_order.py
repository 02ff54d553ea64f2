"""The jobs that a plan is made into, and their order."""

import random
from textwrap import dedent

import pytest

from inlade import UsageError
from inlade.model.definitions import Mode
from inlade.model.plans import Group, Member, PlanDefinition
from inlade.model.tables import TableName
from inlade.plans.builder import jobs_of
from inlade.plans.graph import Node, Reference
from inlade.plans.sql_tables import tables_in
from inlade.project.reader import read_project
from inlade.tools.check.project import check_project
from inlade.tools.explain import explanation_of

SCHEMA = """
    create table region (id integer primary key, code text unique);
    create table "Shop" (id integer primary key, code text unique, region_id bigint references region);
    create table sale (id integer primary key, shop_id bigint not null references "Shop" (id), currency text);
    create table currency (code text primary key, name text);
    create table total (n integer);
    create view sold as select * from sale;
    create view sold_again as select * from sold;
"""
IMPORTS = {
    "regions": "from: r.csv, into: db.region, prune: true",
    "shops": "from: s.csv, into: db.shop, prune: true",
    "more_shops": "from: m.csv, into: db.shop",
    "bare_shops": "from: b.csv, into: db.shop, columns: {region_id: false}",
    "closed_regions": "from: c.csv, into: db.region, mode: delete",
    "sales": "from: x.csv, into: db.sale, "
    "columns: {currency: {lookup: {table: currency, by: name, returns: code}}}",
    "currencies": "from: y.csv, into: db.currency",
    "totals": "from: {connection: db, query: 'with region as (select 1) select 1 from sold_again, region'}, "
    "into: db.total",
    "listed": "from: {connection: db, table: region}, into: {file: out.csv}",
    "read_back": "from: out.csv, into: db.total, needs: currencies",
}


@pytest.fixture
def project(write):
    def project(plans, url="sqlite:///x.db"):
        imports = "".join(f"  {name}: {{{keys}}}\n" for name, keys in IMPORTS.items())
        return write(
            "inlade.yaml",
            f"version: 1\nconnections: {{db: '{url}'}}\nimports:\n{imports}plans: {dedent(plans)}",
        )

    return project


@pytest.fixture
def follows(db, project):
    db.execute(SCHEMA)

    def follows(plan):
        jobs = explanation_of(project(f"{{p: {plan}}}", db.url), ("p",), None).jobs
        return {
            (job.name, e.job): e.reason for job in jobs if job.kind in ("load", "prune") for e in job.after
        }

    return follows


def test_each_kind_of_dependency_is_found_with_its_reason(follows):
    edges = follows("{imports: [totals, sales, currencies, bare_shops, closed_regions, read_back]}")
    assert edges == {
        ("load totals", "load sales"): "it reads sale, through the view sold_again",
        ("load sales", "load bare_shops"): "the foreign key sale(shop_id) refers to Shop",
        ("load sales", "load currencies"): "currency is looked up in currency",
        ("load read_back", "load currencies"): "`needs` says so",
        ("load read_back", "load totals"): "both write total, so they take turns",
    }
    assert set(follows("{imports: [closed_regions, more_shops]}")) == {
        ("load closed_regions", "load more_shops")
    }


def test_a_query_of_a_partition_waits_for_the_import_of_its_table(pg, write):
    pg.execute("create table t (n int) partition by list (n); create table part partition of t default")
    file = write(
        "inlade.yaml",
        f"""
        version: 1
        connections: {{db: '{pg.url}', same: '{pg.url.replace("127.0.0.1", "localhost")}'}}
        imports:
          out: {{from: {{connection: same, query: table part}}, into: {{file: out.csv}}}}
          t: {{from: t.csv, into: db.t, mode: append}}
    """,
    )
    assert [job.name for job in explanation_of(file, ("*",), None).critical_path] == [
        "load t",
        "load out",
        "post-load 1",
    ]


def test_check_finds_mistakes_in_plans_sets_and_the_state(lite, write):
    lite.execute(SCHEMA)
    write("r.csv", "code\na\n")
    head = f"version: 1\nconnections: {{db: '{lite.url}'}}\nimports:\n  r: {{from: r.csv, into: db.region, "
    for rest, words in (
        ("partitions: {by: {key: cod}}}", "There is no header 'cod'"),
        ("needs: r}\nplans: {p: {imports: [r]}}", "r depends on r"),
        ("}\nstate: 'postgresql://127.0.0.1:x/y'", "The `state` cannot be used"),
    ):
        assert words in str(check_project(write("inlade.yaml", head + rest)).findings)


def test_pruning_comes_last_children_first_and_before_readers(follows):
    assert set(follows("{imports: [read_back, listed, regions, shops, sales]}")) == {
        ("load shops", "load regions"),
        ("load sales", "load shops"),
        ("prune shops", "load shops"),
        ("prune shops", "load sales"),
        ("prune regions", "load regions"),
        ("prune regions", "load shops"),
        ("prune regions", "prune shops"),
        ("load listed", "load regions"),
        ("load listed", "prune regions"),
        ("load read_back", "load listed"),
    }


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (
            "{groups: [[shops], [regions]]}",
            "shops, in group 1, depends on regions, in the later group 2: the foreign key",
        ),
        ("{imports: [sales, totals], atomic: true}", "the query of totals would not see the rows of sales"),
        ("{imports: [listed, read_back], atomic: true}", "read_back cannot wait for the export listed"),
    ],
)
def test_a_plan_that_cannot_be_run_is_refused(follows, plan, words):
    with pytest.raises(UsageError, match=words):
        follows(plan)


@pytest.mark.parametrize(
    ("plans", "words"),
    [
        ("{p: {imports: [shosp]}}", "finds no import for shosp. Did you mean shops?"),
        ("{p: {imports: ['tag:none']}}", "finds no import for"),
        ("{p: {imports: []}}", "is an empty list"),
        ("{p: {threads: 2}}", "needs `imports` or `groups`"),
        ("{p: {imports: [shops], groups: [[sales]]}}", "cannot go with `imports`"),
        ("{p: {groups: [[shops], [shops]]}}", "names shops in two groups"),
        ("{p: {imports: [q]}, q: {imports: [shops]}}", "names the plan q"),
        ("{shops: {imports: [sales]}}", "is given twice"),
        ("{p: {imports: [shops], after: {sql: select 1, connection: x}}}", "names the connection x"),
        ("{p: {imports: [shops], schedule: {after: q}}}", "names the plan q, which is not defined"),
        (
            "{p: {imports: [shops], schedule: {after: q}}, q: {imports: [shops], schedule: {after: p}}}",
            "p after q after p",
        ),
        ("{}\nstate: ${UNSET_STATE:-}", "state is empty"),
        ("{}\nstate: sqlite:///state.db", "takes a PostgreSQL URL"),
    ],
)
def test_a_mistake_in_a_plan_is_named(project, plans, words):
    [problem] = read_project(project(plans)).problems
    assert words in problem.message


def test_needs_names_an_import(write):
    file = write(
        "inlade.yaml", "version: 1\nconnections: {d: x.db}\nimports: {a: {from: f, into: d.t, needs: b}}"
    )
    assert str(*read_project(file).problems).startswith(
        "inlade.yaml:3: imports.a.needs finds no import for b."
    )


def test_an_import_goes_to_the_group_that_names_it(project):
    plan = read_project(project("{p: {groups: [['*shops'], [shops, '*_shops', sales]]}}")).plans["p"]
    assert [[each.name for each in group.members] for group in plan.groups] == [
        ["more_shops", "bare_shops"],
        ["shops", "sales"],
    ]


def test_explain_prints_mermaid_in_which_names_stay_text(lite, project, cli):
    lite.execute(SCHEMA)
    project("""{p: {groups: [{imports: [shops, regions], name: 'a"]b'}]}}""", lite.url)
    lines = cli("explain", "p", "--mermaid").stdout.splitlines()
    assert lines[:2] == ["flowchart LR", '  subgraph group0["group a#34;#93;b"]']
    assert '  job0 -->|"the foreign key Shop(region_id) refers to region"| job1' in lines


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ('select * from A, s."B" join (select 1 from c) x on exists (select from d)', {"a", "s.B", "c", "d"}),
        ("with a as (select * from a) select 'b' from a -- from c", {"a"}),
        ("select * from a union select * from generate_series(1, 2)", {"a"}),
        ("table stock", {"stock"}),
        ("select ((( from stock", {"select", "from", "stock"}),
    ],
)
def test_the_tables_of_a_query(sql, tables):
    assert set(map(str, tables_in(sql, "postgres"))) == tables


@pytest.mark.parametrize("seed", range(200))
def test_any_web_of_references_gets_an_order_in_which_every_row_finds_its_parent(seed):
    """Mandatory references point only to earlier tables, so two passes can always untangle the rest."""
    chance = random.Random(seed)
    names = [f"t{n}" for n in range(chance.randint(2, 6))]
    places = {name: ("db", TableName(name)) for name in names}
    nodes = [
        Node(
            name,
            0,
            places[name],
            Mode.UPSERT,
            "db",
            tuple(
                Reference(
                    places[other], "", optional=() if other < name and chance.random() < 0.5 else (other,)
                )
                for other in names
                if other != name and chance.random() < 0.4
            ),
            prunes=chance.random() < 0.5,
        )
        for name in chance.sample(names, len(names))
    ]
    plan = PlanDefinition("p", (Group(tuple(Member(node.name) for node in nodes)),))
    before = {}
    for job in jobs_of(plan, nodes, {}, {}):
        before[job.name] = {edge.job for edge in job.after}.union(*(before[edge.job] for edge in job.after))
        for part in job.parts if job.kind == "load" else ():
            for parent in (
                each.place[1].name for each in next(n for n in nodes if n.name == part.name).references
            ):
                assert (
                    parent in part.without
                    or {f"load {parent}", f"load {parent} (first pass)"} & before[job.name]
                )
