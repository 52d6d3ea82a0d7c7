import pytest

from crawlmon import Client
from tests.support.recorded_site import RecordedSite


@pytest.fixture
def client():
    return Client()


@pytest.fixture
def site(store):
    with RecordedSite(store) as recorded_site:
        yield recorded_site
