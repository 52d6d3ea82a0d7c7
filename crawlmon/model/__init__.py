"""Provider-neutral structs, enums and errors. Imports no other crawlmon package."""

from crawlmon.model.crawl import Crawl, PageOrigin
from crawlmon.model.crawl_state import CrawlEvent, CrawlState
from crawlmon.model.delivery import Delivery, DeliveryStatus, WebhookEvent, hash_secret
from crawlmon.model.errors import CrawlmonError, ProviderError
from crawlmon.model.health import Assessment, Health, PageVerdict, SuspectReason
from crawlmon.model.jobs import CrawlRequest, RemoteJob, UndeliveredWebhook, WebhookTarget
from crawlmon.model.options import Options, parse_options
from crawlmon.model.poll_state import PollErrorCode, PollState
from crawlmon.model.settings import (
    EngineStatus,
    IngressMode,
    IngressStatus,
    Reachability,
    Settings,
    StoredRecord,
)
from crawlmon.model.severity import Severity
from crawlmon.model.source import BUILTIN_NAME, SecretKind, Secrets, Source
from crawlmon.model.updates import (
    DocumentFormat,
    FailureKind,
    JobKind,
    JobStatus,
    PageFailure,
    PageUpdate,
    ProgressUpdate,
    ResultKind,
    ResultUpdate,
    Update,
)

__all__ = [
    "BUILTIN_NAME",
    "Assessment",
    "Crawl",
    "CrawlEvent",
    "CrawlRequest",
    "CrawlState",
    "CrawlmonError",
    "Delivery",
    "DeliveryStatus",
    "DocumentFormat",
    "EngineStatus",
    "FailureKind",
    "Health",
    "IngressMode",
    "IngressStatus",
    "JobKind",
    "JobStatus",
    "Options",
    "PageFailure",
    "PageOrigin",
    "PageUpdate",
    "PageVerdict",
    "PollErrorCode",
    "PollState",
    "ProgressUpdate",
    "ProviderError",
    "Reachability",
    "RemoteJob",
    "ResultKind",
    "ResultUpdate",
    "SecretKind",
    "Secrets",
    "Settings",
    "Severity",
    "Source",
    "StoredRecord",
    "SuspectReason",
    "UndeliveredWebhook",
    "Update",
    "WebhookEvent",
    "WebhookTarget",
    "hash_secret",
    "parse_options",
]
