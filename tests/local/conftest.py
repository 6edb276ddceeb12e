import pytest

from tests.local.sketch import Sketch


@pytest.fixture
def s():
    return Sketch()
