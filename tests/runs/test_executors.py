"""Random projects give the same tables and counts from both executors, in the order that `explain` prints."""

import json
import random
from dataclasses import dataclass, field
from itertools import pairwise

import pytest

from inlade.model.results import COUNTS
from inlade.tools.explain import explanation_of

SEEDS = range(8)
CODES = "abcde"


@dataclass
class Example:
    """Tables and imports whose names begin with the prefix. Its random choices depend only on the seed."""

    seed: int
    prefix: str
    tables: dict[str, str] = field(default_factory=dict)  # how each is created
    rows: list[str] = field(default_factory=list)
    contents: list[str] = field(default_factory=list)  # queries that give no generated ids
    imports: dict[str, dict] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    def __post_init__(self):
        self.chance = chance = random.Random(self.seed)
        self.names = [f"{self.prefix}_t{number}" for number in range(chance.randint(2, 4))]
        self.may_cycle = self.seed % 2 == 0  # the other examples have deletes, which cannot take two passes
        modes = ["upsert", "prune", "prune" if self.may_cycle else "delete"]
        self.modes = {name: chance.choice(modes) for name in self.names}
        for name in self.names:
            self.add_table(name)
        self.add_readers(chance.choice(self.names))
        self.imports = dict(chance.sample(list(self.imports.items()), len(self.imports)))

    def add_table(self, name):
        """A reference to a later table may be empty, so two passes can untangle every cycle."""
        chance, mode = self.chance, self.modes[name]
        parents = [
            other
            for other in self.names
            if other != name and (other < name or self.may_cycle) and chance.random() < 0.7
        ]
        keys = [
            f", {parent}_id bigint {'not null' * (parent < name)} references {parent}" for parent in parents
        ]
        self.tables[name] = f"id integer primary key, code text not null unique, n integer{''.join(keys)}"
        for number, code in enumerate(CODES[:3], 1):
            ids = "".join(f", {min(number, 2) if parent < name else 'null'}" for parent in parents)
            self.rows.append(f"insert into {name} values ({number}, '{code}', 0{ids})")
        codes = "".join(f", (select code from {parent} where id = own.{parent}_id)" for parent in parents)
        self.contents.append(f"select code, n{codes} from {name} as own order by 1")
        lines = [["code", "n", *parents]]
        for code in chance.sample(CODES, 4):
            number = "no number" if chance.random() < 0.08 else str(chance.randint(0, 1))
            lines.append([code, number, *(chance.choice(CODES) for _ in parents)])
        width = 1 if mode == "delete" else None
        self.files[f"{name}.csv"] = "".join(",".join(line[:width]) + "\n" for line in lines)
        if chance.random() < 0.1:
            self.files[f"{name}.csv"] += '"cut off\n'
        options = {"prune": {"prune": True}, "delete": {"mode": "delete"}}.get(mode, {})
        self.imports[name] = {"from": f"{name}.csv", "into": f"db.{name}", "key": "code", **options}

    def add_readers(self, name):
        """A derived table, an export, and an import of the export's file."""
        derived, export, back = (f"{self.prefix}_{kind}" for kind in ("derived", "export", "back"))
        for table in (derived, back):
            self.tables[table] = "code text primary key, n integer"
            self.contents.append(f"select * from {table} order by 1")
        query = f"select code, n from {name}"
        exported = f"select code, n from {self.chance.choice([derived, *self.names])}"
        self.imports |= {
            derived: {
                "from": {"connection": "db", "query": query},
                "into": f"db.{derived}",
                "mode": "replace",
            },
            export: {"from": {"connection": "db", "query": exported}, "into": {"file": f"{export}.csv"}},
            back: {"from": f"{export}.csv", "into": f"db.{back}"},
        }
        self.files[f"{export}.csv"] = "code,n\nstale,0\n"

    def outcome(self, site, result):
        results = {own.name.removeprefix(self.prefix): (own.status, counts(own)) for own in result.imports}
        return result.status, results, [site.db.rows(query) for query in self.contents]


def counts(result):
    return {name: getattr(result, name) for name in COUNTS if getattr(result, name)}


def check_order(jobs, result, is_inline):
    """Workers start each load after those that it follows. The inline executor keeps to the very list."""
    results = {own.name: own for own in result.imports if own.started_at}
    loads = [job for job in jobs if job.kind == "load" and job.parts[0].name in results]
    starting = [job for job in loads if not job.parts[0].is_second_pass]
    starts = {job.name: results[job.parts[0].name].started_at for job in starting}
    for job in starting:
        assert all(starts[edge.job] < starts[job.name] for edge in job.after if edge.job in starts)
    if is_inline:
        assert all(starts[one.name] < starts[other.name] for one, other in pairwise(starting))
        names = [job.parts[0].name for job in jobs if job.kind == "load"]
        assert [own.name for own in result.imports] == list(dict.fromkeys(names))


@pytest.mark.slow
def test_both_executors_give_the_same_tables_and_counts(lite_site):
    site = lite_site
    pairs = [(Example(seed, f"inline{seed}"), Example(seed, f"worker{seed}")) for seed in SEEDS]
    imports = {}
    for example in (example for pair in pairs for example in pair):
        creating = [f"create table {name} ({columns})" for name, columns in example.tables.items()]
        site.db.execute(";".join([*creating, *example.rows]))
        for name, text in example.files.items():
            site.write(name, text)
        imports |= example.imports
    site.define(f"imports: {json.dumps(imports)}")
    site.workers()
    seen = set()
    for inline, on_workers in pairs:
        outcomes = []
        for example in (inline, on_workers):
            pattern = f"{example.prefix}_*"
            jobs = explanation_of(site.folder / "inlade.yaml", (pattern,), None).jobs
            result = site.project.run(pattern, detach=example is on_workers)
            result = site.ended(result.run)
            assert list(site.jobs(result.run))[1:] == (
                [] if example is inline else [job.name for job in jobs]
            )
            check_order(jobs, result, example is inline)
            outcomes.append(example.outcome(site, result))
        assert outcomes[0] == outcomes[1], f"seed {inline.seed}"
        seen |= {job.kind for job in jobs} | {"two passes" for job in jobs if "first pass" in job.name}
        seen |= {word for status, counted in outcomes[0][1].values() for word in (status, *counted)}
    assert seen >= {"two passes", "prune", "pruned", "deleted", "updated", "rejected", "failed", "blocked"}
