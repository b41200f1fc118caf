import pytest

from gbd.data.synthetic import molecules
from gbd.evaluation import prepare


@pytest.fixture(scope="package")
def study():
    """Small data with its split."""
    return prepare(molecules(200, seed=1), seed=0)
