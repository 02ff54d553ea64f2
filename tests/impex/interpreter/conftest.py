import pytest
from support.impex import BASICS, SHOP, Runner


@pytest.fixture(params=["lite", "pg", "my"])
def db(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def run(db, tmp_path):
    return Runner(db, tmp_path)


@pytest.fixture
def shop(run):
    run.db.execute(SHOP)
    run(BASICS)
    return run


@pytest.fixture
def lite_shop(lite, tmp_path):
    """For what no database bears on."""
    lite.execute(SHOP)
    run = Runner(lite, tmp_path)
    run(BASICS)
    return run
