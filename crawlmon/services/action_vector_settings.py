"""Adding and editing the vector store actions of a site. These functions block on the keyring."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from crawlmon.documents.chunking import DEFAULT_CHUNK_SIZE
from crawlmon.model import CrawlmonError, SecretKind
from crawlmon.model.action import (
    DEFAULT_VECTOR_TIMEOUT_SECONDS,
    Action,
    EmbeddingSettings,
    Endpoint,
    VectorStoreKind,
    VectorTarget,
)
from crawlmon.services.action_keys import delete_keys, save_key, validate_key_variable
from crawlmon.services.actions import reject_invalid_text, save_action, validate_format_options
from crawlmon.services.context import AppContext
from crawlmon.sinks.vector import require_client
from crawlmon.store import Store
from crawlmon.system.secret_store import NoKeyringError
from crawlmon.utils.urls import get_origin, normalize_url
from crawlmon.utils.user_input import normalize_secret

MAX_DIMENSIONS = 65_536  # Qdrant's limit.
_MAX_MODEL_CHARACTERS = 200
# Chroma's rule, within Qdrant's length limit. In local mode, the name is also that of a directory.
_COLLECTION_PATTERN = re.compile(r"(?!.*\.\.)[A-Za-z0-9]([A-Za-z0-9._-]{0,253}[A-Za-z0-9])?")
_MIN_CHROMA_NAME_CHARACTERS = 3
# The routes that a URL from a browser or a `curl` example has after the server's base URL.
_ROUTE_PATTERN = re.compile(
    r"/(?:embeddings|chat/completions|dashboard|collections(?:/[^/]+)?|api/v[12]/heartbeat)$"
)


class KeyInputs(Struct, frozen=True):
    """Each is a key, `$NAME` for an environment variable, "" for no key, or None to keep the current one."""

    embedding: str | None = None
    store: str | None = None

    def __repr__(self) -> str:
        return "KeyInputs(…)"


def validate_vector_target(
    store: Store, site_id: int, target: VectorTarget, old_action: Action | None = None
) -> VectorTarget:
    """Return `target` normalized, with the keys of `old_action` for the endpoints with the same origin."""
    require_client(target.store_kind)
    old_target = old_action.target if old_action and isinstance(old_action.target, VectorTarget) else None
    embedding = target.embedding
    reject_invalid_text(target.path, target.endpoint.url, embedding.endpoint.url, embedding.model)
    if target.path and target.store_kind is VectorStoreKind.CHROMA:
        raise CrawlmonError("A Chroma action requires the URL of a server. `chroma run` serves a directory.")
    if target.path and target.endpoint.url:
        raise CrawlmonError("Enter either the URL of a Qdrant server or a directory, not both.")
    if target.path:
        target = replace(target, path=_validate_directory(target.path), endpoint=Endpoint())
    else:
        subject = f"{target.store_kind.label} server"
        endpoint = _build_endpoint(target.endpoint.url, subject, old_target.endpoint if old_target else None)
        target = replace(target, endpoint=endpoint)
    target = replace(
        target,
        collection=_validate_collection(target),
        embedding=_validate_embedding(embedding, old_target.embedding.endpoint if old_target else None),
    )
    validate_format_options(target)
    for action in store.actions.list_by_site(site_id):
        other = action.target
        if (
            isinstance(other, VectorTarget)
            and (other.location, other.collection) == (target.location, target.collection)
            and not (old_action and action.id == old_action.id)
        ):
            raise CrawlmonError(
                f"Action {action.id} already syncs this site to the collection {other.collection}."
            )
    return target


def requires_estimate(target: VectorTarget, old_action: Action | None) -> bool:
    """Return whether saving the validated `target` can embed the whole snapshot."""
    if not (old_action and isinstance(old_target := old_action.target, VectorTarget)):
        return True
    return _get_content_settings(target) != _get_content_settings(old_target)


def save_vector_action(
    context: AppContext,
    site_id: int,
    target: VectorTarget,
    keys: KeyInputs = KeyInputs(),  # noqa: B008 (frozen)
    *,
    timeout_seconds: int = DEFAULT_VECTOR_TIMEOUT_SECONDS,
    old_action: Action | None = None,
) -> Action:
    """Add an action, or replace the settings of `old_action`. Raises NoKeyringError if a key needs one."""
    target = validate_vector_target(context.store, site_id, target, old_action)
    if target.path and keys.store:
        raise CrawlmonError("A Qdrant directory has no API key.")
    old_entries = target.key_entries
    if old_action and isinstance(old_action.target, VectorTarget):
        old_entries = old_action.target.key_entries
    try:
        target = replace(target, endpoint=_apply_key(context, target.endpoint, keys.store))
        endpoint = _apply_key(context, target.embedding.endpoint, keys.embedding)
        target = replace(target, embedding=replace(target.embedding, endpoint=endpoint))
        action = save_action(
            context.store, site_id, target, timeout_seconds, old_action.id if old_action else None
        )
    except CrawlmonError:
        delete_keys(context.secret_store, target.key_entries - old_entries)
        raise
    delete_keys(context.secret_store, old_entries - target.key_entries)
    return action


def _get_content_settings(target: VectorTarget) -> tuple[object, ...]:
    embedding = target.embedding
    chunk_size = target.chunk_size or DEFAULT_CHUNK_SIZE
    return target.location, target.collection, embedding.model, embedding.dimensions, chunk_size


def _apply_key(context: AppContext, endpoint: Endpoint, key_input: str | None) -> Endpoint:
    if key_input is None:
        return endpoint
    key = normalize_secret(SecretKind.API_KEY, key_input)
    if key.startswith("$"):
        return Endpoint(endpoint.url, key_variable=validate_key_variable(key[1:]))
    try:
        return Endpoint(endpoint.url, key_entry=save_key(context.secret_store, key) if key else "")
    except NoKeyringError as error:
        raise NoKeyringError(f"{error} Enter $NAME to read the key from that environment variable.") from None


def _build_endpoint(user_input: str, subject: str, old_endpoint: Endpoint | None) -> Endpoint:
    if not user_input.strip():
        raise CrawlmonError(f"Enter the URL of the {subject}.")
    if "?" in user_input:
        raise CrawlmonError(f"Remove the query from the URL of the {subject}: it is stored as plain text.")
    parts = urlsplit(normalize_url(user_input))
    url = f"{parts.scheme}://{parts.netloc}{_ROUTE_PATTERN.sub('', parts.path.rstrip('/'))}"
    # A key is never sent to an origin that it was not entered for.
    is_same_origin = old_endpoint and get_origin(old_endpoint.url) == get_origin(url)
    return replace(old_endpoint, url=url) if old_endpoint and is_same_origin else Endpoint(url)


def _validate_embedding(settings: EmbeddingSettings, old_endpoint: Endpoint | None) -> EmbeddingSettings:
    endpoint = _build_endpoint(settings.endpoint.url, "embedding endpoint", old_endpoint)
    model = settings.model.strip()
    if not (0 < len(model) <= _MAX_MODEL_CHARACTERS and model.isprintable()):
        raise CrawlmonError(
            f"Enter the embedding model's name, of at most {_MAX_MODEL_CHARACTERS} characters."
        )
    if not 0 <= (settings.dimensions or 0) <= MAX_DIMENSIONS:
        raise CrawlmonError(f"The dimensions must be 1 to {MAX_DIMENSIONS:,}, not {settings.dimensions}.")
    return EmbeddingSettings(endpoint, model, settings.dimensions or None)


def _validate_collection(target: VectorTarget) -> str:
    name = target.collection.strip()
    min_length = _MIN_CHROMA_NAME_CHARACTERS if target.store_kind is VectorStoreKind.CHROMA else 1
    if len(name) < min_length or not _COLLECTION_PATTERN.fullmatch(name):
        raise CrawlmonError(
            f"{name[:100]!r} is not a valid collection name. Use {min_length} to 255 ASCII letters, digits, "
            "dots, hyphens and underscores, with a letter or a digit at each end."
        )
    return name


def _validate_directory(user_input: str) -> str:
    path = Path(os.path.expanduser(user_input)).resolve()  # noqa: PTH111 (fails on "~name")
    try:
        if not path.parent.is_dir():
            raise CrawlmonError(f"The directory {path.parent} does not exist.")
        if path.exists() and not (path / "meta.json").exists() and any(path.iterdir()):
            raise CrawlmonError(f"{path} is neither empty nor a Qdrant directory. Choose another path.")
    except OSError as error:
        raise CrawlmonError(f"{path} cannot be used as a directory: {error.strerror}.") from None
    return str(path)
