"""Only new data keeps a feed from being late."""

import pytest
import sqlalchemy as sa
from support.databases import SqliteDatabase

import inlade
from inlade.project.reader import read_valid_project
from inlade.runs.home import home_of
from inlade.state.schema import ticks
from inlade.triggers.scheduler import find_late
from inlade.workers.helper_pool import WorkerConfig
from inlade.workers.job_store import transaction
from inlade.workers.notices.alerts import last_fed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "feed"),
    [
        ("p", "{source: erp, table: a, incremental: n}"),
        ("p", "{path: in/*.csv, pick: newest}"),
        ("source:erp", "{source: erp, table: a, incremental: n}"),
    ],
)
def test_rows_that_are_read_again_do_not_put_off_late_after(lite_site, tmp_path, name, feed):
    site, erp = lite_site, SqliteDatabase(tmp_path / "erp.db")
    for database in (site.db, erp):
        database.execute("create table a (n integer primary key)")
    site.write(
        "inlade.yaml",
        f"version: 1\nconnections: {{db: '{site.db.url}', erp: '{erp.url}'}}\n"
        "sources: {erp: {connection: erp, late_after: 2h, schedule: {daily: '02:00'}}}\n"
        f"imports: {{a: {{from: {feed}, into: db.a}}}}\nplans: {{p: {{imports: a, late_after: 2h}}}}",
    )
    project = read_valid_project(path := tmp_path / "inlade.yaml")

    def fed_at():
        with home_of(project).history() as history, transaction(history) as store:
            find_late(store, WorkerConfig(path, project, {}, "", home_of(project), "worker"))
            return store.connection.scalar(
                sa.select(ticks.c.done_until).where(ticks.c.schedule == last_fed(name))
            )

    moved = []
    for new in (1, None, 2):
        before = fed_at()
        if new:
            erp.execute(f"insert into a values ({new})")
            site.write(f"in/{new}.csv", f"n\n{new}\n")
        assert inlade.Project.open(path).run(name).imports[0].read
        moved.append(fed_at() > before)
    assert moved == [True, False, True]
