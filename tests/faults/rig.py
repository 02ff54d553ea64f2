"""Two PostgreSQL servers, a relay before each, small disks, and two workers that can be cut off."""

import shutil
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from support import postgres, sites
from support.databases import PostgresDatabase
from support.proxy import relaying

import inlade
from faults import shop
from faults.disks import small_disk
from faults.network import WORKERS, running_network

LEASE = 2  # seconds

# What has committed must outlast a crash of the server, though not one of the machine.
_SETTINGS = {"fsync": "off", "max_wal_size": "64MB", "max_connections": 200}


class Store:
    """A database, on a server and a disk of its own. Inlade reaches it through the relay."""

    def __init__(self, stack, disk):
        self.disk = disk
        is_mounted = stack.enter_context(small_disk(disk))
        self.cluster = stack.enter_context(postgres.running_cluster(_SETTINGS))
        self.db = stack.enter_context(closing(PostgresDatabase(self.cluster.server)))
        self.relay = stack.enter_context(relaying(self.db))
        if is_mounted:
            (tables := disk / "tables").mkdir()
            self.cluster.give(tables)
            self.db.execute(f"create tablespace small location '{tables}'")
            self.db.execute("alter database shop set default_tablespace = small")
            self.db.execute("set default_tablespace = small")


class Rig:
    def __init__(self, stack, folder, mounts, namespaces, in_parts):
        self.in_parts = in_parts  # most imports have `commit_every`
        self.disk = folder / "inlade"  # with the lake and the workers' homes
        self.target, self.state = Store(stack, folder / "target"), Store(stack, folder / "state")
        self.network = stack.enter_context(running_network([self.target.relay, self.state.relay], namespaces))
        self.has_disks = stack.enter_context(small_disk(self.disk)) and mounts
        (project := folder / "project").mkdir()
        for name, lines in shop.FEEDS.items():
            (project / name).write_text("\n".join(lines) + "\n")
        (project / "hooks.py").write_text(sites.HOOKS + shop.HOOKS)
        urls = {"target": self.target.relay.url, "state": self.state.relay.url}
        parts = shop.IN_PARTS if in_parts else shop.WHOLE
        (project / "inlade.yaml").write_text(
            shop.PROJECT.format(**urls, **parts, lake=self.disk / "lake", lease=LEASE)
        )
        self.target.db.execute(shop.SCHEMA)
        self.project = inlade.Project.open(project)
        self.site = stack.enter_context(closing(sites.Site(self.target.db, project, None)))
        self.workers = [self._start_worker(place) for place in range(WORKERS)]

    def reset(self):
        self.target.db.execute(shop.START)
        shutil.rmtree(self.disk / "lake" / "runs", ignore_errors=True)
        (self.site.folder / "notes").unlink(missing_ok=True)
        sites.eventually(self._are_workers_ready)

    def replace(self, worker):
        """Kill it, and start another, as a service manager would."""
        worker.kill()
        worker.wait()
        place = self.workers.index(worker)
        self.workers[place] = self._start_worker(place)

    def partition(self, worker, stores):
        """Cut the worker and its helpers off from these databases, until the block ends."""
        return self.network.partition(self.workers.index(worker), [store.relay for store in stores])

    def processes(self, worker=None):
        """Those of one worker, or of both. Each worker comes before its helpers."""
        found = []
        for each in [worker] if worker else self.workers:
            with suppress(psutil.NoSuchProcess):
                found += [own := psutil.Process(each.pid), *own.children(recursive=True)]
        return found

    def is_open(self, run):
        return self.state.db.value(f"select is_open from inlade.plan_runs where run = {run}")

    def running(self, run):
        """The run's jobs that are being done, each with its worker."""
        query = f"select name, worker from inlade.jobs where run = {run} and status = 'running' order by 1"
        rows = self.state.db.rows(query)
        return [(job, each) for job, name in rows for each in self.workers if f"-{each.pid}-" in name]

    def is_listed(self, worker):
        query = f"select 1 from inlade.workers where name like '%-{worker.pid}-%'"
        return bool(self.state.db.rows(query))

    def _are_workers_ready(self):
        for each in self.workers:
            assert each.poll() is None, f"a worker has ended by itself:\n{each.said()[-3000:]}"
        with suppress(psycopg.errors.UndefinedTable):
            is_pair = self.state.db.value("select count(*) = 2 from inlade.workers")
            return is_pair and all(map(self.is_listed, self.workers))
        return False

    def _start_worker(self, place):
        """Each has a home of its own, as on another machine."""
        prefix, env = self.network.launch(place)
        env["INLADE_HOME"] = str(self.disk / f"home-{place}")
        if not self.has_disks:  # under a limit on the size of files, Python may cache half a module
            env["PYTHONDONTWRITEBYTECODE"] = "1"
        return self.site.start("worker", "--slots", 2, env=env, prefix=prefix)


@contextmanager
def running_rig(mounts=True, namespaces=True, in_parts=False):
    """Without `mounts` or `namespaces`, the rig is as on a machine that does not permit them."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="inlade-faults-")))
        folder.chmod(0o711)  # the servers may run under another account
        yield Rig(stack, folder, mounts, namespaces, in_parts)
