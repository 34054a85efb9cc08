"""Each test mounts a folder in a Python of its own, and then takes the folder away."""

import io
import os
import sqlite3
import subprocess
import sys
import tarfile
import textwrap
import zipfile
from pathlib import Path

import pytest

PRELUDE = """
import os, sys
from gale import _libraries
from gale._mount import Mount

sys.dont_write_bytecode = True
deps = sys.argv[1]
sys.path.insert(0, deps)
# The real one is on the disk all along, and it is large.
_libraries.STANDARD_LIBRARY = sys.argv[2]
libraries = _libraries.Libraries(deps, sys.argv[2])
Mount(libraries.image).install()

def snapshot():
    warnings = libraries.pack([])
    os.rename(deps, deps + "-gone")
    return warnings

def raised(act):
    try:
        act()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
"""

LARGE = bytes(range(256)) * 4000


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "deps/shop"
    (folder / "data").mkdir(parents=True)
    (tmp_path / "empty").mkdir()
    (folder / "__init__.py").write_text("import os\nHERE = os.path.dirname(__file__)\n")
    (folder / "late.py").write_text("N = 7\n")
    (folder / "data/é.txt").write_bytes("é\r\nb".encode())
    (folder / "data/large.bin").write_bytes(LARGE)
    (folder / "data/nothing").touch()
    return folder


def run(package, code):
    top = package.parent.parent
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), top / "deps", top / "empty"]
    ended = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()


def test_every_way_of_reading_finds_the_files(package):
    with tarfile.open(package / "all.tar.gz", "w:gz") as archive:
        entry = tarfile.TarInfo("a")
        entry.size = 2
        archive.addfile(entry, io.BytesIO(b"hi"))
    with zipfile.ZipFile(package / "all.zip", "w") as archive:
        archive.writestr("a", "hi")
    database = sqlite3.connect(package / "all.db")
    database.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (7)")
    database.close()
    (package.parent / "shop-1.5.dist-info").mkdir()
    (package.parent / "shop-1.5.dist-info/METADATA").write_text("Name: shop\nVersion: 1.5\n")
    run(
        package,
        """
        import shop
        left_open = open(shop.HERE + "/data/large.bin", "rb")
        assert snapshot() == []
        import glob, importlib.metadata, importlib.resources, pathlib, pkgutil
        import sqlite3, tarfile, zipfile
        import shop.late

        here = pathlib.Path(shop.HERE)
        text, large = here / "data/é.txt", bytes(range(256)) * 4000
        assert shop.late.N == 7
        assert open(f"{here}/../shop/./data/é.txt", encoding="utf-8").readlines() == ["é\\n", "b"]
        assert text.resolve(strict=True).read_bytes() == pkgutil.get_data("shop", "data/é.txt")
        assert (importlib.resources.files("shop") / "data/large.bin").read_bytes() == large
        assert importlib.metadata.version("shop") == "1.5"
        assert [it.name for it in pkgutil.iter_modules(shop.__path__)] == ["late"]
        assert os.path.isfile(text) and os.path.isdir(here) and os.path.getsize(text) == 5
        assert os.access(text, os.R_OK) and not os.path.exists(here / "none")
        assert glob.glob(f"{here}/**/*.txt", recursive=True) == [str(text)]
        assert list(here.rglob("*.txt")) == [text]
        assert list(os.walk(here / "data"))[0][2] == ["large.bin", "nothing", "é.txt"]
        assert (here / "data/nothing").read_text() == ""
        assert tarfile.open(here / "all.tar.gz").extractfile("a").read() == b"hi"
        assert zipfile.ZipFile(here / "all.zip").read("a") == b"hi"
        if sys.version_info >= (3, 11):
            assert sqlite3.connect(here / "all.db").execute("SELECT a FROM t").fetchone() == (7,)

        left_open.seek(262_100)
        assert left_open.read(300_000) == large[262_100:562_100] and left_open.tell() == 562_100
        assert os.fstat(left_open.fileno()).st_size == len(large)
        descriptor = os.open(text, os.O_RDONLY)
        assert os.read(descriptor, 2) == "é".encode()
        with os.fdopen(descriptor, "rb") as file:
            assert file.read() == b"\\r\\nb"
        assert raised(lambda: os.read(descriptor, 1)).startswith("OSError")

        for mode in ("w", "a", "rb+"):
            assert raised(lambda: open(text, mode)).startswith("PermissionError")
        assert raised(lambda: os.open(text, os.O_RDWR)).startswith("PermissionError")
        assert raised(lambda: open(here)).startswith("IsADirectoryError")
        assert raised(lambda: open(here / "none")).startswith("FileNotFoundError")
        """,
    )


def test_a_file_that_there_is_no_room_for_is_never_taken_for_a_missing_one(package):
    (package / "data/noise.bin").write_bytes(os.urandom(200_000))
    (package.parent / "unused").mkdir()
    (package.parent / "unused/small.txt").write_text("small")
    (package.parent / "unused/noise.bin").write_bytes(os.urandom(20_000))
    (package.parent / "fast").mkdir()
    (package.parent / "fast/__init__.py").touch()
    (package.parent / "fast/core.so").touch()
    run(
        package,
        """
        import shop
        _libraries.MAX_DATA_BYTES, _libraries.MAX_UNUSED_DATA_BYTES = 100_000, 10_000
        (warning,) = snapshot()
        assert "shop/data/noise.bin is not in the module" in warning
        read = lambda name: open(f"{deps}/{name}", "rb").read()
        assert raised(lambda: read("shop/data/noise.bin")) == f"LeftOut: {warning}"
        assert "import that at the top level" in raised(lambda: read("unused/noise.bin"))
        assert read("unused/small.txt") == b"small" and len(read("shop/data/large.bin")) > 10**6
        assert raised(lambda: __import__("fast")).startswith("ModuleNotFoundError")
        """,
    )
