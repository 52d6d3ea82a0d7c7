"""The repositories of `store.db`, bound to one connection."""

import apsw

from crawlmon.store.actions import ActionRepository
from crawlmon.store.alerts import AlertChannelRepository
from crawlmon.store.blobs import BlobRepository
from crawlmon.store.boilerplate import BoilerplateRepository
from crawlmon.store.crawls import CrawlRepository
from crawlmon.store.deliveries import DeliveryRepository
from crawlmon.store.discovered_jobs import DiscoveredJobRepository
from crawlmon.store.events import EventRepository
from crawlmon.store.failures import FailureRepository
from crawlmon.store.key_value import KeyValueRepository
from crawlmon.store.link_checks import LinkCheckRepository
from crawlmon.store.pages import PageRepository
from crawlmon.store.rejected_deliveries import RejectedDeliveryRepository
from crawlmon.store.screenshots import ScreenshotRepository
from crawlmon.store.sites import SiteRepository
from crawlmon.store.snapshots import SnapshotRepository
from crawlmon.store.sources import SourceRepository
from crawlmon.store.timeline import TimelineRepository
from crawlmon.store.verdicts import VerdictRepository


class Repositories:
    def __init__(self, db: apsw.Connection) -> None:
        self.db = db
        self.actions = ActionRepository(db)
        self.alert_channels = AlertChannelRepository(db)
        self.blobs = BlobRepository(db)
        self.boilerplate = BoilerplateRepository(db)
        self.crawls = CrawlRepository(db)
        self.deliveries = DeliveryRepository(db, self.blobs)
        self.discovered_jobs = DiscoveredJobRepository(db)
        self.events = EventRepository(db)
        self.failures = FailureRepository(db)
        self.link_checks = LinkCheckRepository(db)
        self.pages = PageRepository(db, self.blobs)
        self.key_values = KeyValueRepository(db)
        self.rejected_deliveries = RejectedDeliveryRepository(db)
        self.screenshots = ScreenshotRepository(db)
        self.sites = SiteRepository(db)
        self.snapshots = SnapshotRepository(db, self.pages)
        self.sources = SourceRepository(db)
        self.timeline = TimelineRepository(db)
        self.verdicts = VerdictRepository(db)
