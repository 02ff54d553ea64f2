"""A short simulation, and proof that it can fail. `make nights` plays a year."""

from dataclasses import replace

import pytest

from nights.mishaps import MISHAPS, Mishap
from nights.simulation import growth_problems, play

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """The project's own folder is its home, so that a copy of it is whole."""
    monkeypatch.delenv("INLADE_HOME", raising=False)


def test_no_guard_cries_wolf_none_misses_its_mishap_and_the_disk_use_levels_off(tmp_path):
    nights = list(play(tmp_path, seed=0, nights=16, retention="1d"))
    assert [problem for night in nights for problem in night.problems] == []
    assert all(any(night.counts[name] for night in nights) for name in ("updated", "pruned", "rejected"))
    played = {mishap.name: problems for night in nights for mishap, problems in night.mishaps.items()}
    assert played == {mishap.name: [] for mishap in MISHAPS}
    assert list(growth_problems(nights, days_kept=1)) == []
    leaking = [replace(night, usage=replace(night.usage, files=night.number)) for night in nights]
    assert len(list(growth_problems(leaking, days_kept=1))) == 1


def test_both_the_model_and_verify_notice_a_wrong_table(tmp_path):
    def edit(shop):
        shop.send()
        shop.execute("shop.db", "delete from payment where rowid = 1")

    mishap = Mishap("an edit", "payments", None, edit)
    [night] = play(tmp_path, seed=0, nights=1, retention="1d", mishaps=[mishap])
    assert [problem.partition(",")[0] for problem in night.mishaps[mishap]] == ["by the model", "by verify"]
