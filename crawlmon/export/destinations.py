"""Validates output paths, and writes to a file, a directory, a zip archive or a stream."""

import os
import re
import sys
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from crawlmon.export.request import STANDARD_OUTPUT, OutputExistsError
from crawlmon.model import CrawlmonError
from crawlmon.store.temp_tables import DiskCounter
from crawlmon.system.atomic_output import to_extended_length_path
from crawlmon.system.data_directory import DataDirectory
from crawlmon.utils.batching import iter_batches, write_in_background

# Lists the files of an exported directory, so that a later export can distinguish them from user files.
MANIFEST_FILE_NAME = ".crawlmon-export"
_FILE_MANAGER_METADATA_PATTERN = re.compile(r"\.DS_Store|Thumbs\.db|desktop\.ini|\._.+")

type OutputFiles = Iterable[tuple[str, bytes]]  # Pairs of relative path and content.


@dataclass(frozen=True)
class Destination:
    """The target of an exporter, with one method per OutputKind. Each returns the output size in bytes."""

    target: Path | str  # A path, or STANDARD_OUTPUT.
    use_zip: bool = False  # Makes `write_files` create a zip archive instead of a directory.

    def write_chunks(self, chunks: Iterable[bytes]) -> int:
        return write_stream(chunks, self.target)

    def write_file(self, create_file: Callable[[Path], object]) -> int:
        """Call `create_file` with the target path. It may create temporary files in the same directory."""
        path = Path(self.target)
        create_file(path)
        return path.stat().st_size

    def write_files(self, files: OutputFiles) -> int:
        if self.use_zip:
            return _write_zip(files, Path(self.target))
        return _write_directory(files, Path(self.target))


def is_stream(output: str) -> bool:
    """Return whether `output` is standard output, a pipe or a device, which is written without staging."""
    path = Path(output)
    return output == STANDARD_OUTPUT or path.is_fifo() or path.is_char_device()


def resolve_output_path(output: str) -> Path:
    """Expand "~" and resolve symlinks, so that an export replaces a symlink's target and not the symlink."""
    if not output.strip():
        raise CrawlmonError("The output path is empty. Enter a file or directory path.")
    return Path(os.path.expanduser(output)).resolve()  # noqa: PTH111 (Path.expanduser fails on "~notes.csv")


@contextmanager
def wrap_os_errors(output: str | Path) -> Iterator[None]:
    """Convert an OSError to a CrawlmonError that names `output`.

    BrokenPipeError propagates, because a reader that closes the pipe is not an export failure.
    """
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CrawlmonError(f"{output} cannot be written: {error.strerror or error}.") from error


def validate_output_path(
    output_path: Path, data_directory: DataDirectory, *, is_directory: bool, overwrite: bool
) -> None:
    """Raise CrawlmonError if `output_path` cannot be written, or if writing it would lose data.

    `overwrite` permits replacing a file or a previously exported directory, but never the store's files.
    """
    if not output_path.parent.is_dir():
        raise CrawlmonError(f"The directory {output_path.parent} does not exist.")
    # Compare in lower case: file names are case-insensitive on macOS and Windows.
    if output_path.parent.samefile(data_directory.path) and output_path.name.lower().startswith(
        (data_directory.store_path.name, data_directory.index_path.name)
    ):
        raise CrawlmonError(f"{output_path} is part of crawlmon's own store. Choose another path.")
    if not output_path.exists():
        return
    if not is_directory and not output_path.is_file():
        raise CrawlmonError(
            f"{output_path} is not a file, but this format writes a file. Choose another path."
        )
    if is_directory:
        if not output_path.is_dir():
            raise CrawlmonError(
                f"{output_path} is a file, but this format writes a directory. Choose another path."
            )
        if output_path.is_mount() or output_path.samefile("."):
            raise CrawlmonError(
                f"{output_path} is a mount point or the working directory, and cannot be replaced. "
                f"Choose a subdirectory such as {output_path / 'pages'}."
            )
        _reject_unmanaged_files(output_path)
        if not (output_path / MANIFEST_FILE_NAME).is_file():
            return  # The directory has no files to lose.
    if not overwrite:
        raise OutputExistsError(f"{output_path} already exists.")


def _reject_unmanaged_files(directory: Path) -> None:
    """Raise CrawlmonError if `directory` contains a file that its manifest does not list."""
    manifest_path = directory / MANIFEST_FILE_NAME
    with closing(DiskCounter()) as exported_paths:
        if manifest_path.is_file():
            exported_paths.add(MANIFEST_FILE_NAME.encode())
            with manifest_path.open("rb") as manifest:
                for line in manifest:
                    exported_paths.add(line.rstrip(b"\r\n"))
        for parent, _, file_names in directory.walk(on_error=_raise_error):
            path_prefix = "".join(f"{part}/" for part in parent.relative_to(directory).parts)
            for file_name in file_names:
                if _FILE_MANAGER_METADATA_PATTERN.fullmatch(file_name):
                    continue
                relative_path = path_prefix + file_name
                if os.fsencode(relative_path) not in exported_paths:
                    raise CrawlmonError(
                        f"{directory} contains files that crawlmon did not export, such as {relative_path}, "
                        "so it cannot be overwritten. Choose a new or empty directory."
                    )


def _raise_error(error: OSError) -> None:
    raise error


def write_stream(chunks: Iterable[bytes], output: str | Path) -> int:
    """Write `chunks` to `output`, a path or STANDARD_OUTPUT, and return the number of bytes written."""
    target = sys.stdout.fileno() if output == STANDARD_OUTPUT else output
    with open(target, "wb", closefd=output != STANDARD_OUTPUT) as file:
        size_bytes = 0

        def write_batch(batch: list[bytes]) -> None:
            nonlocal size_bytes
            file.writelines(batch)
            size_bytes += sum(map(len, batch))

        write_in_background(write_batch, iter_batches(chunks, len))
        return size_bytes


def _write_directory(files: OutputFiles, directory: Path) -> int:
    directory = to_extended_length_path(directory)
    directory.mkdir()
    size_bytes = 0
    with (directory / MANIFEST_FILE_NAME).open("wb") as manifest:
        for relative_path, content in files:
            path = directory / relative_path
            if not path.parent.is_dir():
                path.parent.mkdir(parents=True)
            with path.open("xb") as file:
                size_bytes += file.write(content)
            manifest.write(os.fsencode(relative_path) + b"\n")
    return size_bytes


def _write_zip(files: OutputFiles, path: Path) -> int:
    modified_at = time.localtime()[:6]
    with zipfile.ZipFile(path, "w") as archive:
        for relative_path, content in files:
            member = zipfile.ZipInfo(relative_path, modified_at)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return path.stat().st_size
