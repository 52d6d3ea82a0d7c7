"""Builds valid and corrupt Sichta bundles. The zip and tar formats are assumptions."""

import gzip
import io
import struct
import tarfile
import zipfile
import zlib

from crawlmon.simulator.faults import FaultConfig

_BLOCK_BYTES = 2**20


def build_bundle(files: dict[str, bytes], faults: FaultConfig) -> bytes:
    """Return `files` as an archive in `faults.bundle_format`, with `faults.bundle_fault` applied."""
    members = dict(files)
    is_zip = faults.bundle_format == "zip"
    match faults.bundle_fault:
        case "not_an_archive":
            return b"This is not an archive."
        case "extra_member":
            members["unlisted.txt"] = b"This file is not in the signed list."
        case "missing_member" if members:
            members.popitem()
        case "wrong_hash" if members:
            path, content = members.popitem()
            members[path] = bytes(byte ^ 1 for byte in content[:1]) + content[1:]
        case "bomb" if members:
            path, _ = members.popitem()
            build_bomb = _build_zip_bomb if is_zip else _build_tar_bomb
            return build_bomb(members, path, faults.bomb_bytes)
    if is_zip:
        buffer = io.BytesIO()
        _open_zip_archive(buffer, members).close()
        return buffer.getvalue()
    archive = _encode_tar_entries(members) + bytes(2 * tarfile.BLOCKSIZE)
    return gzip.compress(archive, 1) if faults.bundle_format == "tar.gz" else archive


def _open_zip_archive(buffer: io.BytesIO, members: dict[str, bytes]) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    for path, content in members.items():
        archive.writestr(path, content)
    return archive


def _encode_tar_header(path: str, size: int) -> bytes:
    member = tarfile.TarInfo(path)
    member.size = size
    return member.tobuf()


def _encode_tar_entries(members: dict[str, bytes]) -> bytes:
    return b"".join(
        _encode_tar_header(path, len(content)) + content + bytes(-len(content) % tarfile.BLOCKSIZE)
        for path, content in members.items()
    )


def _deflate_with_zeros(prefix: bytes, zero_count: int) -> tuple[bytes, int]:
    """Return the deflate stream and CRC of `prefix` followed by `zero_count` zero bytes.

    Compresses one block of `_BLOCK_BYTES` and repeats the output.
    """
    block_count, remainder_bytes = divmod(zero_count, _BLOCK_BYTES)
    head = prefix + bytes(remainder_bytes)
    block = bytes(_BLOCK_BYTES)
    compressor = zlib.compressobj(wbits=-15)
    # Z_FULL_FLUSH removes back-references to earlier data, so `compressed_block` can be repeated.
    compressed_head, compressed_block = (
        compressor.compress(part) + compressor.flush(zlib.Z_FULL_FLUSH) for part in (head, block)
    )
    crc = zlib.crc32(head)
    for _ in range(block_count):
        crc = zlib.crc32(block, crc)
    return compressed_head + compressed_block * block_count + compressor.flush(), crc


def _build_zip_bomb(members: dict[str, bytes], path: str, size: int) -> bytes:
    stream, crc = _deflate_with_zeros(b"", size)
    buffer = io.BytesIO()
    with _open_zip_archive(buffer, members) as archive:
        # Write `stream` as a stored member, then rewrite the header to declare it ZIP_DEFLATED.
        member = zipfile.ZipInfo(path)
        with archive.open(member, "w", force_zip64=True) as member_file:
            member_file.write(stream)
        member.compress_type = zipfile.ZIP_DEFLATED
        member.file_size = size
        member.CRC = crc
        buffer.seek(member.header_offset)
        buffer.write(member.FileHeader(zip64=True))
    return buffer.getvalue()


def _build_tar_bomb(members: dict[str, bytes], path: str, size: int) -> bytes:
    prefix = _encode_tar_entries(members) + _encode_tar_header(path, size)
    zero_count = size + -size % tarfile.BLOCKSIZE + 2 * tarfile.BLOCKSIZE
    stream, crc = _deflate_with_zeros(prefix, zero_count)
    return gzip.compress(b"")[:10] + stream + struct.pack("<II", crc, (len(prefix) + zero_count) % 2**32)
