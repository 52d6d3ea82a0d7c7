from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import psutil
import pytest

from crawlmon.store import Store
from crawlmon.store.errors import StoreError
from crawlmon.system import file_systems
from crawlmon.system.file_systems import find_network_file_system


def simulate_mounts(monkeypatch, *mounts):
    partitions = [SimpleNamespace(mountpoint=path, fstype=fstype, opts=opts) for path, fstype, opts in mounts]
    monkeypatch.setattr(file_systems, "_MOUNT_TABLE_PATH", Path("/nonexistent"))
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: partitions)


@pytest.mark.parametrize(
    ("path", "expected_type"),
    [
        (PurePosixPath("/share/data"), "nfs4"),
        (PurePosixPath("/share/local/data"), None),
        (PurePosixPath("/shared/data"), None),
        (PurePosixPath("/remote/data"), "fuse.sshfs"),
        (PureWindowsPath("Z:/data"), "NTFS"),
        (PureWindowsPath("//server/share/data"), "UNC path"),
        (PureWindowsPath("//?/C:/data"), None),
    ],
)
def test_find_network_file_system_uses_innermost_mount(monkeypatch, path, expected_type):
    simulate_mounts(
        monkeypatch,
        ("/", "ext4", "rw"),
        ("/share", "autofs", "rw"),
        ("/share", "nfs4", "rw"),
        ("/share/local", "ext4", "rw"),
        ("/remote", "fuse.sshfs", "rw"),
        ("Z:\\", "NTFS", "rw,remote"),
    )
    assert find_network_file_system(path) == expected_type


def test_find_network_file_system_reads_linux_mount_table(monkeypatch, tmp_path):
    table_path = tmp_path / "mounts"
    table_path.write_bytes(b"/dev/vda / ext4 rw 0 0\nhost:/a /team\\040share nfs4 rw,relatime 0 0\n")
    monkeypatch.setattr(file_systems, "_MOUNT_TABLE_PATH", table_path)
    assert find_network_file_system(PurePosixPath("/team share/data")) == "nfs4"
    assert find_network_file_system(PurePosixPath("/team/data")) is None


def test_store_refuses_network_file_system(monkeypatch, data_directory):
    simulate_mounts(monkeypatch, (str(data_directory.path.parent), "cifs", "rw"))
    with pytest.raises(StoreError, match=r"network file system \(cifs\).*CRAWLMON_HOME"):
        Store(data_directory)
    assert not data_directory.path.exists()
