import pytest

from tests.support.crawler import PRIVATE_ADDRESS, CrawlerHarness
from tests.support.web_site import WebSite


@pytest.fixture
def site():
    with WebSite() as server:
        yield server


@pytest.fixture
def other_site():
    with WebSite() as server:
        yield server


@pytest.fixture
def private_site(site):
    """Has the same port as `site`, so that only the DNS answer decides which one a host name reaches."""
    try:
        server = WebSite(PRIVATE_ADDRESS, site.server_port)
    except OSError:
        pytest.skip(f"{PRIVATE_ADDRESS} is not a loopback address on this system")
    with server:
        yield server


@pytest.fixture
def crawler(tmp_path):
    return CrawlerHarness(tmp_path)
