import pytest

from crawlmon.store.index import IndexLimits, PageIndex


@pytest.fixture
def limits():
    """Parametrize `limits` in a test to override the limits of `index`."""
    return IndexLimits()


@pytest.fixture
def index(store, limits):
    with PageIndex(store, limits) as page_index:
        yield page_index
