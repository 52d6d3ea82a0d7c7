import pytest

from crawlmon.store.index import PageIndex


@pytest.fixture
def index(store):
    with PageIndex(store) as page_index:
        yield page_index
