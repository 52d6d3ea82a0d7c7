import pytest

from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from tests.support.gui_sites import add_run, add_stored_site


@pytest.fixture
def provider(connect_provider):
    return connect_provider(FirecrawlSimulator(site=SimulatedSite(8)), "main")


@pytest.fixture
def site(workspace, provider, gui):
    """A displayed site with a daily schedule and one accepted run."""
    site = add_stored_site(workspace, schedule="daily")
    add_run(workspace, site)
    return site


@pytest.fixture
def site_page(session, site):
    return session.window.central_widget.site_page
