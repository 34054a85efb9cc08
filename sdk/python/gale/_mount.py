"""Shows an `Image` to all Python code, through the functions that reach the file system.

`pathlib`, `os.path`, `importlib`, `pkgutil`, `tarfile` and the rest are built on these few. A path
that is not in the image goes to the real function, so the sandbox decides on it as before.
"""

import _io
import _sqlite3
import errno
import io
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlsplit

from ._image import Cursor, File, Folder, Image, status_of

_FIRST_DESCRIPTOR = 1 << 24
"""Far above any number that the system gives to an open file."""

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_APPEND | os.O_EXCL


class Mount:
    def __init__(self, image: Image) -> None:
        self.opened: list[object] | None = None
        """While it is a list, it gets each path outside the image that is opened."""
        self.listed: list[object] | None = None
        """The same for each folder that is listed."""
        self._image = image
        self._cursors: dict[int, Cursor] = {}
        self._descriptors = itertools.count(_FIRST_DESCRIPTOR)
        self._real: dict[str, Callable[..., Any]] = {
            **{name: getattr(os, name) for name in ("stat", "lstat", "access")},
            **{name: getattr(os, name) for name in ("listdir", "scandir")},
            **{name: getattr(os, name) for name in ("fstat", "read", "lseek", "close")},
            "open": io.open,
            "open_code": _io.open_code,
            "open_descriptor": os.open,
            "connect": _sqlite3.connect,
        }

    def install(self) -> None:
        """Replaces each function in every module, since some have imported it by name."""
        ours = {id(real): getattr(self, f"_{name}") for name, real in self._real.items()}
        for module in list(sys.modules.values()):
            names = vars(module) if isinstance(module, ModuleType) else {}
            names.update({name: ours[id(it)] for name, it in names.items() if id(it) in ours})

    def _open(
        self,
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        closefd: bool = True,
        opener: Any = None,
    ) -> Any:
        is_writing = not set(mode) <= set("rbt")
        if isinstance(file, int) and file in self._cursors:
            raw = _Handle(self, self._cursors[file], file, closefd)
        elif (node := self._image.find(file)) is not None:
            raw = _Handle(self, _cursor_of(node, file, is_writing), os.fspath(file), True)
        else:
            if self.opened is not None and not is_writing:
                self.opened.append(file)
            options = (buffering, encoding, errors, newline, closefd, opener)
            return self._real["open"](file, mode, *options)
        if "b" in mode:
            return raw if buffering == 0 else io.BufferedReader(raw)
        text = io.TextIOWrapper(io.BufferedReader(raw), encoding, errors, newline)
        text.mode = mode  # type: ignore[misc]
        return text

    def _open_code(self, path: str) -> Any:
        return self._open(path, "rb")

    def _stat(self, path: Any, **options: Any) -> Any:
        if isinstance(path, int):
            return self._fstat(path)
        node = self._image.find(path)
        return self._real["stat"](path, **options) if node is None else status_of(node)

    def _lstat(self, path: Any, **options: Any) -> Any:
        node = self._image.find(path)
        return self._real["lstat"](path, **options) if node is None else status_of(node)

    def _access(self, path: Any, mode: int, **options: Any) -> Any:
        node = self._image.find(path)
        if node is None:
            return self._real["access"](path, mode, **options)
        return not mode & (os.W_OK | os.X_OK if isinstance(node, File) else os.W_OK)

    def _listdir(self, path: Any = None) -> Any:
        entries = self._entries(path)
        return self._real["listdir"](path) if entries is None else [it.name for it in entries]

    def _scandir(self, path: Any = None) -> Any:
        entries = self._entries(path)
        return self._real["scandir"](path) if entries is None else _Listing(entries)

    def _entries(self, path: Any) -> "list[_Entry] | None":
        node = self._image.find(path)
        if node is None:
            if self.listed is not None:
                self.listed.append(path)
            return None
        if isinstance(node, File):
            raise _error(errno.ENOTDIR, path)
        return [_Entry(os.fspath(path), name, child) for name, child in node.items()]

    def _open_descriptor(self, path: Any, flags: int, *more: Any, **options: Any) -> Any:
        node = self._image.find(path)
        if node is None:
            if self.opened is not None:
                self.opened.append(path)
            return self._real["open_descriptor"](path, flags, *more, **options)
        # In WASI `O_RDONLY` is a bit of its own, which `O_RDWR` includes.
        return self._register(_cursor_of(node, path, bool(flags & _WRITING & ~os.O_RDONLY)))

    def _register(self, cursor: Cursor) -> int:
        descriptor = next(self._descriptors)
        self._cursors[descriptor] = cursor
        return descriptor

    def _fstat(self, fd: int) -> Any:
        cursor = self._cursors.get(fd)
        return self._real["fstat"](fd) if cursor is None else status_of(cursor.file)

    def _read(self, fd: int, count: int, /) -> Any:
        cursor = self._cursors.get(fd)
        return self._real["read"](fd, count) if cursor is None else cursor.read(count)

    def _lseek(self, fd: int, offset: int, whence: int, /) -> Any:
        cursor = self._cursors.get(fd)
        if cursor is None:
            return self._real["lseek"](fd, offset, whence)
        return cursor.seek(offset, whence)

    def _close(self, fd: int) -> None:
        if self._cursors.pop(fd, None) is None:
            self._real["close"](fd)

    def _connect(self, database: Any, *more: Any, **options: Any) -> Any:
        """SQLite opens files from C, so it is handed a copy of the database."""
        is_uri = options.get("uri") and str(database).startswith("file:")
        node = self._image.find(unquote(urlsplit(str(database)).path) if is_uri else database)
        if node is None:
            if self.opened is not None:
                self.opened.append(database)
            return self._real["connect"](database, *more, **options)
        connection = self._real["connect"](":memory:", *more, **options)
        connection.deserialize(_cursor_of(node, database, False).read())
        connection.execute("PRAGMA query_only = ON")
        return connection


def _cursor_of(node: File | Folder, path: Any, is_writing: bool) -> Cursor:
    if not isinstance(node, File):
        raise _error(errno.EISDIR, path)
    if is_writing:
        raise _error(errno.EACCES, path)
    return Cursor(node)


def _error(code: int, path: Any) -> OSError:
    return OSError(code, os.strerror(code), os.fspath(path))


class _Handle(io.RawIOBase):
    """Stands for `io.FileIO`. It takes a descriptor only if it is asked for one."""

    mode = "rb"

    def __init__(self, mount: Mount, cursor: Cursor, name: object, closes: bool) -> None:
        self.name, self._mount, self._cursor, self._closes = name, mount, cursor, closes
        self._descriptor = name if isinstance(name, int) else None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._cursor.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        return self._cursor.readinto(buffer)

    def readall(self) -> bytes:
        return self._cursor.read()

    def fileno(self) -> int:
        if self._descriptor is None:
            self._descriptor = self._mount._register(self._cursor)
        return self._descriptor

    def close(self) -> None:
        if self._closes and self._descriptor is not None:
            self._mount._cursors.pop(self._descriptor, None)
        super().close()


class _Entry:
    """Stands for `os.DirEntry`."""

    def __init__(self, folder: Any, name: str, node: File | Folder) -> None:
        self.name = os.fsencode(name) if isinstance(folder, bytes) else name
        self.path, self._node = os.path.join(folder, self.name), node

    def __fspath__(self) -> Any:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return not isinstance(self._node, File)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return isinstance(self._node, File)

    def is_symlink(self) -> bool:
        return False

    def is_junction(self) -> bool:
        return False

    def inode(self) -> int:
        return id(self._node)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return status_of(self._node)


class _Listing(Iterator[_Entry]):
    """Stands for what `os.scandir` returns."""

    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> "_Listing":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
