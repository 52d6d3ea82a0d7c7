"""Detection of network file systems."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

_MOUNT_TABLE_PATH = Path("/proc/self/mounts")

# Linux prefixes the name of a FUSE file system with "fuse.".
_NETWORK_TYPES = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "afs", "ncpfs"),
    *("ceph", "glusterfs", "lustre", "sshfs", "rclone", "s3fs", "gcsfuse", "gvfsd-fuse"),
}


class _Mount(NamedTuple):
    mountpoint: str
    fstype: str
    opts: str


@cache
def find_network_file_system(path: PurePath) -> str | None:
    """Return the type of the network file system that contains the resolved `path`, or None."""
    if path.drive.startswith("\\\\") and not path.drive.endswith(":"):
        return "UNC path"  # Windows resolves a mapped drive to its UNC path.
    try:
        mounts = [mount for mount in _list_mounts() if path.is_relative_to(mount.mountpoint)]
    except OSError:
        return None
    # Of several mounts at one mount point, the last hides the others.
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    if mount and (mount.fstype.removeprefix("fuse.") in _NETWORK_TYPES or "remote" in mount.opts.split(",")):
        return mount.fstype
    return None


def _list_mounts() -> list[_Mount]:
    """Prefers Linux's mount table, because importing psutil takes 10 ms."""
    with suppress(OSError):
        rows = (os.fsdecode(line).split(" ") for line in _MOUNT_TABLE_PATH.read_bytes().splitlines())
        return [_Mount(_unescape_mount_point(row[1]), row[2], row[3]) for row in rows]
    import psutil

    return [_Mount(mount.mountpoint, mount.fstype, mount.opts) for mount in psutil.disk_partitions(all=True)]


def _unescape_mount_point(field: str) -> str:
    """The mount table has octal escapes for whitespace and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
