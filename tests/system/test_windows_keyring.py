"""keyring's Windows backend, with the Credential Manager replaced by a dictionary."""

from types import SimpleNamespace

from keyring.backends.Windows import DecodingCredential, WinVaultKeyring

from crawlmon.model import Secrets
from crawlmon.system import secret_store
from crawlmon.system.data_directory import DataDirectory


def test_save_leaves_no_replaced_secret_in_credential_manager(monkeypatch, tmp_path):
    credentials = {}

    def write_credential(target, username, password):
        credentials[target] = DecodingCredential(UserName=username, CredentialBlob=password.encode("utf-16"))

    backend = WinVaultKeyring()
    backend._read_credential = credentials.get
    backend._set_password = write_credential
    backend._delete_password = credentials.pop
    monkeypatch.setattr(secret_store, "_find_keyring", lambda: backend)
    monkeypatch.setattr(secret_store, "sys", SimpleNamespace(platform="win32"))
    store = secret_store.SecretStore(DataDirectory(tmp_path))
    for name, api_key in [("a", "old-a"), ("b", "old-b"), ("b", "new-b"), ("a", "new-a")]:
        store.save(name, Secrets(api_key=api_key))
    assert [store.read_saved(name).api_key for name in "ab"] == ["new-a", "new-b"]
    assert [target for target, credential in credentials.items() if "old-" in credential.value] == []
    for name in "ab":
        store.delete(name)
    assert credentials == {}
