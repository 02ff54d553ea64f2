import pytest
from support.parts import Commits


@pytest.fixture
def commits(monkeypatch):
    return Commits(monkeypatch)
