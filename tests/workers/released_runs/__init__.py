"""The project whose runs 8c7c5ca left open or failed. See make.py."""

from pathlib import Path

from support.sites import HOOKS

STORED = Path(__file__).parent
PLANS = ("failed", "committed", "written", "detached")  # those of runs 1 to 4
LINES = "order_id,quantity\n1,5\n1,5\n2,7\n2,8\n"

_HOOKS = """
def keep(row): return row
def written(context): gate("written")
def committed(context): gate("committed")
"""


def write_project(folder, db):
    """On PostgreSQL, the state is in the target's database."""
    shared = 'state: "${SHOP}"\nlake: lake\nlease: 2s\n' if db.kind == "postgresql" else ""
    (folder / "inlade.yaml").write_text((STORED / "inlade.yaml").read_text() + shared)
    (folder / "hooks.py").write_text(HOOKS + _HOOKS)
    (folder / "orders.csv").write_text("code\nA\nB\n")
    (folder / "lines.csv").write_text(LINES)
