"""A real Secret Service with a private session bus and home directory."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.wait import wait_until

_SESSION_SCRIPT = """
printf password | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null 2>&1 &
echo "$DBUS_SESSION_BUS_ADDRESS"; read -r _; kill $!
"""


@contextmanager
def run_secret_service(directory, monkeypatch):
    if not shutil.which("gnome-keyring-daemon"):
        pytest.skip("needs gnome-keyring")
    directory.mkdir(mode=0o700)
    environment = {name: str(directory) for name in ("HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR")} | {
        "PATH": "/usr/bin:/bin"
    }
    # The bus has no service activation, so it cannot start a second daemon or show a prompt.
    (directory / "bus.conf").write_text(
        '<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen><policy context="default">'
        '<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>'
    )
    command = [
        "dbus-run-session",
        f"--config-file={directory / 'bus.conf'}",
        "--",
        "sh",
        "-c",
        _SESSION_SCRIPT,
    ]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as bus:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", bus.stdout.readline().strip())
        monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.SecretService.Keyring")
        yield wait_until(_find_unlocked_collection)


def unlock_collection(collection):
    """Unlock `collection` with its password, without a prompt."""
    from jeepney import DBusAddress, new_method_call
    from secretstorage.util import format_secret, open_session

    interface = "org.gnome.keyring.InternalUnsupportedGuiltRiddenInterface"
    service = DBusAddress("/org/freedesktop/secrets", "org.freedesktop.secrets", interface)
    password = format_secret(open_session(collection.connection), b"password", "text/plain")
    arguments = ("/org/freedesktop/secrets/collection/login", password)
    method_call = new_method_call(service, "UnlockWithMasterPassword", "o(oayays)", arguments)
    collection.connection.send_and_get_reply(method_call)


def _find_unlocked_collection():
    import secretstorage

    try:
        collection = secretstorage.Collection(secretstorage.dbus_init())
        return not collection.is_locked() and collection
    except secretstorage.SecretStorageException:
        return None
