import pytest

from tests.support.stages import forget_named


@pytest.fixture(autouse=True)
def _forget_stages():
    yield
    forget_named()
