import pytest
from support.projects import Workshop


@pytest.fixture
def shop(db, write):
    return Workshop(db, write)


@pytest.fixture
def lite_shop(lite, write):
    return Workshop(lite, write)
