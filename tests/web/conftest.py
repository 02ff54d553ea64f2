from contextlib import ExitStack, closing

import pytest
from support.consoles import Console, define_shop


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda site, *arguments, **options: stack.enter_context(
            closing(Console(site, *arguments, **options))
        )


@pytest.fixture
def console(lite_site, serve):
    define_shop(lite_site)
    return serve(lite_site)
