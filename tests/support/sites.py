"""A project with real workers, for tests of plans."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from textwrap import dedent

import psutil

import inlade
from inlade.runs.home import find_home
from inlade.workers.job_history import report_of

# Hooks tell the test of themselves through files. A gate holds its first caller until the test opens it.
HOOKS = """
import json, os, time
from pathlib import Path
from inlade import Reject

HERE = Path(__file__).parent

def note(*values):
    with open(HERE / "notes", "a") as file:
        file.write(json.dumps(values) + "\\n")

def gate(name):
    if (HERE / f"{name}.shut").exists():
        try:
            (HERE / f"{name}.reached").touch(exist_ok=False)
        except FileExistsError:
            return
        (HERE / f"{name}.pid").write_text(f"{os.getpid()}\\n")
        while (HERE / f"{name}.shut").exists():
            time.sleep(0.02)
"""


def eventually(look, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.03)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Site:
    def __init__(self, db, folder, write):
        self.db = db
        self.folder = folder
        self.write = write
        self._processes = []
        self._paused = []
        self.now = f"{{once: '{datetime.now(UTC):%F %T}'}}"  # a schedule that the first worker fires at once

    def define(self, text, hooks="", shared=False, connection="", url=None):
        """With `shared`, the state is in the database of the test. `url` is another way to that."""
        url = url or self.db.url
        head = f"version: 1\nconnections: {{db: {{url: '{url}', {connection}}}}}\n"
        if shared:
            head += f"state: '{url}'\nlease: 2s\n" + ("" if "lake:" in text else "lake: lake\n")
        self.write("hooks.py", HOOKS + dedent(hooks))
        self.project = inlade.Project.open(self.write("inlade.yaml", head + dedent(text)))

    def start(self, *arguments, folder=None, env=None, prefix=()):
        log = self.folder / f"{len(self._processes)}.log"
        with log.open("wb") as errors, log.with_suffix(".out").open("wb") as output:
            process = subprocess.Popen(
                [*prefix, sys.executable, "-m", "inlade", *map(str, arguments)],
                cwd=folder or self.folder,
                env=os.environ | (env or {}),
                stdout=output,
                stderr=errors,
            )
        process.said, process.printed = log.read_text, log.with_suffix(".out").read_text
        process.result = lambda: (process.wait(90), json.loads(log.with_suffix(".out").read_text()))
        self._processes.append(process)
        return process

    def workers(self, count=1, slots=2, apart=False, folder=None, wait=True):
        """With `apart`, each has a home of its own, as on another machine."""
        started = []
        for _ in range(count):
            env = {"INLADE_HOME": str(self.folder / f"home-{len(self._processes)}")} if apart else {}
            started.append(self.start("worker", "--slots", slots, folder=folder, env=env))
        for each in started if wait else ():
            eventually(lambda each=each: "is ready" in each.said() or each.poll() is not None)
            assert each.poll() is None, each.said()
        return started

    def pause(self, processes):
        for each in processes:
            with suppress(psutil.NoSuchProcess):
                each.suspend()
                self._paused.append(each)

    def shut(self, *gates):
        for name in gates:
            self.write(f"{name}.shut", "")

    def open(self, gate):
        (self.folder / f"{gate}.shut").unlink()

    def reached(self, gate):
        """The helper that stands at the gate."""
        file = self.folder / f"{gate}.pid"
        return psutil.Process(int(eventually(lambda: file.exists() and file.read_text())))

    @property
    def notes(self):
        file = self.folder / "notes"
        return [tuple(json.loads(line)) for line in file.read_text().splitlines()] if file.exists() else []

    def result(self, number):
        with find_home(self.folder).history() as history:
            return history.run(number)

    def runs(self, *statuses):
        """The oldest first."""
        with find_home(self.folder).history() as history:
            return [each for each in history.runs()[::-1] if not statuses or each.status in statuses]

    def report(self, number):
        with find_home(self.folder).history() as history:
            return report_of(history, number)

    def jobs(self, number):
        return {job.name: job for job in self.report(number).jobs}

    def ended(self, number):
        eventually(lambda: all(each.status.has_ended for each in self.result(number).tree))
        return self.result(number)

    def close(self):
        for each in self._paused:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        for each in self._processes:
            each.send_signal(signal.SIGKILL)
            each.wait()


def statuses(result):
    return {each.name: str(each.status) for each in result.imports}
