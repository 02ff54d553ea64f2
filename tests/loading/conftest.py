import pytest
from support.loads import Loader


@pytest.fixture
def load(db, write):
    return Loader(db, write)


@pytest.fixture
def load_pg(pg, write):
    return Loader(pg, write)


@pytest.fixture
def load_lite(lite, write):
    return Loader(lite, write)
