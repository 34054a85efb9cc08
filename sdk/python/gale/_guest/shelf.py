"""Keeps the source of libraries in the snapshot, so that an import inside a function works."""

import importlib.abc
import os
import sys
import zlib
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_OF_NO_USE = {
    "__pycache__",
    "_pyrepl",
    "curses",
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "site-packages",
    "test",
    "tests",
    "tkinter",
    "turtledemo",
    "venv",
}


class Shelf(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self._modules: dict[str, tuple[str, bool, bytes]] = {}
        """By name: its path, whether it is a package, and its source, compressed."""

    def stock(self, folder: str, names: Iterable[str] | None = None, package: str = "") -> None:
        """Adds the modules and packages in a folder, or only those with these names."""
        for entry in sorted(os.listdir(folder)):
            name, path = entry.removesuffix(".py"), f"{folder}/{entry}"
            if not name.isidentifier() or entry in _OF_NO_USE or name == "__init__":
                continue
            if names is not None and name not in names:
                continue
            if entry.endswith(".py"):
                self._add(package + name, path, is_package=False)
            elif os.path.isdir(path):
                self._add(package + name, f"{path}/__init__.py", is_package=True)
                self.stock(path, None, f"{package}{name}.")

    def _add(self, name: str, path: str, *, is_package: bool) -> None:
        if name in sys.modules or name in self._modules:
            return
        source = b""
        if os.path.exists(path):
            with open(path, "rb") as file:
                source = file.read()
        self._modules[name] = (path, is_package, zlib.compress(source, 1))

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in self._modules:
            return None
        origin, is_package, _ = self._modules[fullname]
        spec = ModuleSpec(fullname, self, origin=origin, is_package=is_package)
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        path, _, source = self._modules[module.__name__]
        exec(compile(zlib.decompress(source), path, "exec", dont_inherit=True), module.__dict__)
