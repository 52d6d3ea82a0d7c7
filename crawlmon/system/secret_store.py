"""Secret storage in the OS keyring, environment variables or process memory, never in a file."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

from crawlmon.model import CrawlmonError, SecretKind, Secrets
from crawlmon.system.data_directory import DataDirectory
from crawlmon.utils.user_input import strip_secret

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

_MAX_WINDOWS_ENTRY_CHARACTERS = 1280
_NO_KEYRING_MESSAGE = "This computer has no keyring, and crawlmon never writes a secret to a file."
_backend_lookup_lock = threading.Lock()  # `keyring` caches the detected backend in module globals.


class NoKeyringError(CrawlmonError):
    pass


class KeyringLockedError(CrawlmonError):
    pass


def get_variable_name(name: str, kind: SecretKind) -> str:
    return f"CRAWLMON_{name}_{kind}".upper().replace("-", "_")


class SecretStore:
    """Reads and writes secrets. A call blocks while the keyring shows a prompt: use `run_in_thread`.

    Each source has one keyring entry, keyed by the data directory and the source name. Environment variables
    override it.
    """

    def __init__(self, data_directory: DataDirectory, *, use_keyring: bool = True) -> None:
        self.session_secrets: dict[str, Secrets] = {}
        self.on_session_secrets_changed: Callable[[], object] = lambda: None
        self._service_name = f"crawlmon:{data_directory.path}"
        self._use_keyring = use_keyring
        self._backend: KeyringBackend | None = None

    def has_keyring(self) -> bool:
        return self._keyring is not None

    def require_keyring(self, advice: str) -> None:
        """Raise NoKeyringError, with the sentence `advice` in its message, if there is no keyring."""
        if not self.has_keyring():
            raise NoKeyringError(f"{_NO_KEYRING_MESSAGE} {advice}")

    def read(self, name: str) -> Secrets:
        """Raise KeyringLockedError if the keyring is locked and no environment variable is set for `name`."""
        environment_secrets = self.read_environment(name)
        try:
            return msgspec.structs.replace(self.read_saved(name), **environment_secrets)
        except KeyringLockedError:
            if not environment_secrets:
                raise
            return msgspec.convert(environment_secrets, Secrets)

    def read_saved(self, name: str) -> Secrets:
        if name in self.session_secrets or self._keyring is None:
            return self.session_secrets.get(name, Secrets())
        with _wrap_keyring_errors():
            return msgspec.json.decode(
                self._keyring.get_password(self._service_name, name) or "{}", type=Secrets
            )

    def read_environment(self, name: str) -> dict[str, str]:
        environment_secrets = {
            kind.value: strip_secret(kind, os.environ.get(get_variable_name(name, kind), ""))
            for kind in SecretKind
        }
        return {kind: secret for kind, secret in environment_secrets.items() if secret}

    def save(self, name: str, secrets: Secrets, *, session_only: bool = False) -> None:
        """Save `secrets` in the keyring, or in memory if `session_only` or `name` is in `session_secrets`."""
        if session_only or name in self.session_secrets:
            self.session_secrets[name] = secrets
            self.on_session_secrets_changed()
            return
        if self._keyring is None:
            raise NoKeyringError(_NO_KEYRING_MESSAGE)
        entry = msgspec.json.encode(secrets).decode()
        if sys.platform == "win32" and len(entry) > _MAX_WINDOWS_ENTRY_CHARACTERS:
            raise CrawlmonError(
                f"The secrets of {name!r} exceed the Windows keyring's limit of "
                f"{_MAX_WINDOWS_ENTRY_CHARACTERS:,} characters. Use environment variables."
            )
        with _wrap_keyring_errors():
            self._keyring.set_password(self._service_name, name, entry)
            if sys.platform == "win32":
                # Each write first copies the previous credential to `NAME@SERVICE`, so a second write
                # overwrites the replaced secret there. Deleting first would lose it if the write failed.
                self._keyring.set_password(self._service_name, name, entry)

    def delete(self, name: str) -> None:
        if self.session_secrets.pop(name, None):
            self.on_session_secrets_changed()
        elif self._keyring is not None:
            with _wrap_keyring_errors():
                if self._keyring.get_password(self._service_name, name) is not None:
                    self._keyring.delete_password(self._service_name, name)

    @property
    def _keyring(self) -> KeyringBackend | None:
        """The backend. Detection is retried until it succeeds: at login, the keyring may start later."""
        with _backend_lookup_lock:
            if self._use_keyring and self._backend is None:
                self._backend = _find_keyring()
        return self._backend


def _find_keyring() -> KeyringBackend | None:
    import keyring.backend
    import keyring.core

    vars(keyring.backend.get_all_keyring).pop("saved_result", None)  # Clear the cached detection result.
    # `recommended` excludes the backends that write to a plaintext file.
    try:
        keyring.core.init_backend(keyring.core.recommended)
    except RuntimeError, ImportError:
        return None
    backend = keyring.core.get_keyring()
    return backend if keyring.core.recommended(backend) else None


@contextmanager
def _wrap_keyring_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each backend raises its own exception types.
        raise KeyringLockedError("The keyring is locked, or does not respond. Unlock it.") from error
