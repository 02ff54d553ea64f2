import pytest
from support.orders import Orders


@pytest.fixture
def shop(db, write):
    return Orders(db, write)


@pytest.fixture
def lite_shop(lite, write):
    return Orders(lite, write)
