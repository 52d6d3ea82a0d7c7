"""An account at a provider, and its secrets."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

BUILTIN_NAME = "builtin"  # Of the built-in crawler's provider, and of its source.

_MIN_REDACTED_HEADER_CHARACTERS = 4  # Masking a value such as "1" would garble the text.


class Source(Struct, frozen=True):
    name: str
    provider: str
    api_url: str = ""  # If empty, the provider's `default_api_url` applies.
    revision: int = 0  # Incremented on each change, so that the engine reloads the secrets from the keyring.
    old_secret_expires_at: float | None = None
    options: dict[str, Any] = {}  # Validated by the provider's `source_options_type`.

    @property
    def webhook_path(self) -> str:
        return f"/hooks/{self.name}"


class SecretKind(StrEnum):
    API_KEY = "api_key"
    SIGNING_SECRET = "signing_secret"
    HOOK_TOKEN = "hook_token"
    OLD_SIGNING_SECRET = "old_signing_secret"
    OLD_HOOK_TOKEN = "old_hook_token"

    @property
    def label(self) -> str:
        return self.replace("_", " ").replace("api", "API")


class Secrets(Struct, frozen=True, omit_defaults=True):
    """The secrets of a source. An empty string means "not set", and never verifies a delivery."""

    api_key: str = ""
    signing_secret: str = ""
    hook_token: str = ""
    old_signing_secret: str = ""
    old_hook_token: str = ""
    headers: dict[str, str] = {}  # The request headers of a crawl, by name.

    def __repr__(self) -> str:
        return "Secrets(…)"

    def get_previous_secrets(self) -> Secrets:
        """Return the signing secret and hook token that were in use before the last rotation."""
        return Secrets(signing_secret=self.old_signing_secret, hook_token=self.old_hook_token)

    def contains_secret(self, secret: str) -> bool:
        return any(getattr(self, kind) == secret for kind in SecretKind)

    def redact_text(self, text: str) -> str:
        """Mask these secrets in `text`, such as an error response that quotes the API key."""
        for kind in SecretKind:
            if secret := getattr(self, kind):
                text = text.replace(secret, "•••")
        for value in self.headers.values():
            if len(value) >= _MIN_REDACTED_HEADER_CHARACTERS:
                text = text.replace(value, "•••")
        return text
