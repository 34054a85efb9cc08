"""Chooses which files of a guest's libraries go into its snapshot, and packs them."""

import inspect
import os
import sys

from ._image import File, Image, Packer

STANDARD_LIBRARY = os.path.dirname(inspect.__file__)

MAX_DATA_BYTES = 64 << 20
"""Of compressed data files. They count towards `limits.memory`, of which this is a quarter."""

MAX_UNUSED_DATA_BYTES = 16 << 20
"""The part of that for packages which are not imported yet, and which may never be."""

_MAX_WARNINGS = 3

_OF_NO_USE = {
    "__pycache__",
    "_pyrepl",
    "curses",
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "site-packages",
    "test",
    "tkinter",
    "turtledemo",
    "venv",
}
"""In the standard library."""


class Libraries:
    """Make it before the user's code is imported, so that a file which that leaves open lasts."""

    def __init__(self, dependencies: str, time_zones: str) -> None:
        self.image = Image()
        self._folders = [dependencies]
        if not os.path.isdir(f"{dependencies}/tzdata"):
            self._folders.append(time_zones)
        for folder in self._folders:
            self.image.add(folder, lambda entry: entry.name != "__pycache__")
        self.native = {package for package, file in self._installed() if _is_native(file)}
        """The installed packages that have compiled parts."""

    def pack(self, own_packages: list[str]) -> list[str]:
        """Call it once the user's code is imported. It gives warnings for the user."""
        for package, file in self._installed():
            if _is_native(file):
                self.image.remove(file.path)
            if package in self.native and package not in sys.modules:
                # As a folder with nothing in it, it could still be imported.
                self.image.remove(self._top_of(file))
        files = [(package in sys.modules, file) for package, file in self._installed()]
        for folder in own_packages:
            self.image.add(folder, lambda it: it.name != "__pycache__" and it.name[0] != ".")
            files += [(True, file) for file in self.image.files(folder)]
        self._add_standard_library()

        code, data = Packer(), []
        for file in self.image.files(STANDARD_LIBRARY):
            code.pack(file)
        for is_imported, file in files:
            if "/tests/" in self._name_of(file):
                file.why_left_out = f"{self._name_of(file)} is not in the module, as a test's file"
            elif file.path.endswith(".py"):
                code.pack(file)
            else:
                data.append((is_imported, file))
        packer = Packer()
        left_out = self._pack_data([it for used, it in data if used], packer, MAX_DATA_BYTES)
        limit = min(packer.size + MAX_UNUSED_DATA_BYTES, MAX_DATA_BYTES)
        for file in self._pack_data([it for used, it in data if not used], packer, limit):
            file.why_left_out = (
                f"{self._name_of(file)} is not in the module: it is large, and its package was "
                "not imported when the module was built; import that at the top level"
            )
        return [file.why_left_out or "" for file in left_out[-_MAX_WARNINGS:]]

    def _pack_data(self, files: list[File], packer: Packer, limit: int) -> list[File]:
        """Packs the smallest first, and gives those that there was no room for."""
        files.sort(key=lambda file: file.size)
        left_out = [file for file in files if not packer.pack(file, limit)]
        for file in left_out:
            file.why_left_out = (
                f"{self._name_of(file)} is not in the module, since the data files of its packages "
                f"pass {MAX_DATA_BYTES >> 20} MiB; read it at the top level, or from `allow.dirs`"
            )
        return left_out

    def _add_standard_library(self) -> None:
        """Only the modules that are yet to be imported."""
        modules = list(sys.modules.values())
        imported = {getattr(module, "__dict__", {}).get("__file__") for module in modules}

        def is_wanted(entry: os.DirEntry[str]) -> bool:
            if entry.is_dir():
                return entry.name.isidentifier() and entry.name not in _OF_NO_USE
            return entry.name.endswith(".py") and entry.path not in imported

        self.image.add(STANDARD_LIBRARY, is_wanted)

    def _installed(self) -> list[tuple[str, File]]:
        """Each file, with the name of the package that it is part of."""
        files = (file for folder in self._folders for file in self.image.files(folder))
        return [(os.path.basename(self._top_of(it)).partition(".")[0], it) for it in files]

    def _top_of(self, file: File) -> str:
        name = self._name_of(file)
        return file.path.removesuffix(name) + name.partition("/")[0]

    def _name_of(self, file: File) -> str:
        """Its path from the folder that it is imported from."""
        folder = next((it for it in self._folders if file.path.startswith(f"{it}/")), None)
        return file.path.removeprefix(f"{folder}/") if folder else file.path.split("/", 2)[2]


def _is_native(file: File) -> bool:
    return file.path.endswith(".so") or ".so." in os.path.basename(file.path)
