from itertools import count

import pytest

import gbd
from tests.data.helpers import write


@pytest.fixture
def folder(tmp_path):
    """Writes files, with some of them changed, into a new folder."""
    numbers = count()
    return lambda files, changes=(): write(tmp_path / f"in{next(numbers)}", {**files, **dict(changes)})


@pytest.fixture
def load(folder):
    return lambda files, changes=(), **settings: gbd.load(folder(files, changes), **settings)
