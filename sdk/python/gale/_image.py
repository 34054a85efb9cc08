"""A read-only copy of some folders, kept in memory so that it is part of a guest's snapshot."""

import io
import itertools
import os
import posixpath
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any

BLOCK_BYTES = 1 << 18
"""Each block is compressed by itself, so reading part of a large file takes little memory."""

_SECONDS = 946_684_800
"""Every file's time of change. It is after 1980, since `zipfile` refuses an earlier one."""


class LeftOut(RuntimeError):
    """It is no `OSError`, because a library would take that for a missing file and go on."""


class File:
    __slots__ = ("blocks", "path", "size", "why_left_out")

    def __init__(self, path: str, size: int) -> None:
        self.path, self.size = path, size
        self.blocks: tuple[bytes, ...] | None = None
        """Until it is packed, the file is read from the disk."""
        self.why_left_out: str | None = None

    def block(self, index: int) -> bytes:
        if self.blocks is not None:
            return zlib.decompress(self.blocks[index])
        if self.why_left_out is not None:
            raise LeftOut(self.why_left_out)
        # A single read of the system's may give less than was asked for.
        with io.BufferedReader(io.FileIO(self.path)) as file:
            file.seek(index * BLOCK_BYTES)
            return file.read(min(BLOCK_BYTES, self.size))


Folder = dict[str, "File | Folder"]


class Image:
    def __init__(self) -> None:
        self._root: Folder = {}

    def add(self, folder: str, is_wanted: Callable[[os.DirEntry[str]], bool]) -> None:
        """Notes the names and sizes of what is in a folder, at any depth."""
        entries = _scan(folder, is_wanted)
        parent = self._root
        for name in folder.strip("/").split("/"):
            child = parent.setdefault(name, {})
            assert isinstance(child, dict)
            parent = child
        parent.update(entries)

    def remove(self, path: str) -> None:
        folder, name = posixpath.split(path)
        if isinstance(parent := self.find(folder), dict):
            parent.pop(name, None)

    def find(self, path: object) -> File | Folder | None:
        """Only an absolute path counts: a relative one leads into `allow.dirs`."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        text = os.fsdecode(path)
        if not text.startswith("/"):
            return None
        found: File | Folder | None = self._root
        for name in posixpath.normpath(text).lstrip("/").split("/"):
            found = found.get(name) if isinstance(found, dict) else None
        return found

    def files(self, folder: str) -> list[File]:
        return list(_files_in(self.find(folder)))


def _scan(folder: str, is_wanted: Callable[[os.DirEntry[str]], bool]) -> Folder:
    found: Folder = {}
    with os.scandir(folder) as listing:
        entries = sorted(filter(is_wanted, listing), key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            found[entry.name] = _scan(entry.path, is_wanted)
        elif os.path.isfile(entry.path):
            found[entry.name] = File(entry.path, entry.stat().st_size)
    return found


def _files_in(node: File | Folder | None) -> Iterator[File]:
    if isinstance(node, File):
        yield node
    elif node is not None:
        for child in node.values():
            yield from _files_in(child)


class Packer:
    """Compresses files into memory. Blocks that are alike are kept once."""

    def __init__(self) -> None:
        self.size = 0
        self._blocks: dict[bytes, bytes] = {}

    def pack(self, file: File, limit: int = sys.maxsize) -> bool:
        """Packs the file, unless that would take `size` past `limit`."""
        # What is freed stays in the snapshot, so a file that may not fit is first only weighed.
        if self.size + file.size > limit:
            sizes = itertools.accumulate(map(len, _compressed(file)), initial=self.size)
            if any(size > limit for size in sizes):
                return False
        file.blocks = tuple(map(self._keep, _compressed(file)))
        return True

    def _keep(self, block: bytes) -> bytes:
        if block not in self._blocks:
            self.size += len(block)
        return self._blocks.setdefault(block, block)


def _compressed(file: File) -> Iterator[bytes]:
    return (zlib.compress(file.block(it), 4) for it in range(-(-file.size // BLOCK_BYTES)))


def status_of(node: File | Folder) -> os.stat_result:
    mode, size = (
        (stat.S_IFREG | 0o444, node.size) if isinstance(node, File) else (stat.S_IFDIR | 0o555, 0)
    )
    times = {f"st_{it}time_ns": _SECONDS * 10**9 for it in "amc"}
    return os.stat_result((mode, id(node), 0, 1, 0, 0, size, *[_SECONDS] * 3), times)


class Cursor:
    """A position in a file of an image."""

    def __init__(self, file: File) -> None:
        self.file = file
        self._position, self._index, self._block = 0, -1, b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.file.size)[whence]
        if position < 0:
            raise OSError("cannot seek to before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        target, count = memoryview(buffer).cast("B"), 0
        while count < len(target) and self._position < self.file.size:
            index, start = divmod(self._position, BLOCK_BYTES)
            if index != self._index:
                self._block, self._index = self.file.block(index), index
            part = memoryview(self._block)[start : start + len(target) - count]
            if not part:
                raise OSError(f"{self.file.path} became shorter while it was read")
            target[count : count + len(part)] = part
            count += len(part)
            self._position += len(part)
        return count

    def read(self, count: int = sys.maxsize) -> bytes:
        buffer = bytearray(max(min(count, self.file.size - self._position), 0))
        self.readinto(buffer)
        return bytes(buffer)
