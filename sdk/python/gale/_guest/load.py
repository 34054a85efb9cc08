"""Imports the user's file at build time, and reports to Gale's builder how that went."""

import ast
import builtins
import contextlib
import importlib
import importlib.util
import inspect
import io
import json
import linecache
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from .._errors import explain, folder_names
from .._operators import BatchBolt, Bolt, Spout
from .._tasks import Operator, check_methods
from .shelf import Shelf

_STANDARD_LIBRARY = os.path.dirname(inspect.__file__)


@dataclass(frozen=True)
class Project:
    """All are paths within the sandbox."""

    root: str
    file: str
    """Relative to `root`."""
    dependencies: str
    report: str


def load(project: Project) -> dict[str, type[Operator]]:
    """The file's bolts and spouts, by name."""
    folder_names.update(
        {f"{project.root}/": "", f"{project.dependencies}/": "", f"{_STANDARD_LIBRARY}/": "python/"}
    )
    report: dict[str, Any] = {}
    try:
        with _noting_reads() as opened:
            operators = _operators_in(_import(project))
            _import_late_imports(project)
        for path in _own_files(project):
            # With no time of change, the entry is never checked against the file, which will go.
            linecache.cache[path] = (0, None, linecache.getlines(path), path)
        _shelve_libraries(project)
        inside = [it for it in map(os.path.normpath, opened) if it.startswith(f"{project.root}/")]
        files = {*_own_files(project), *filter(os.path.isfile, inside)}
        report["sources"] = [os.path.relpath(path, project.root) for path in files]
        return operators
    except BaseException as error:
        report.update(error=explain(error), **_import_trouble(error, project))
        raise
    finally:
        with open(project.report, "w", encoding="utf-8") as file:
            json.dump(report, file)


@contextlib.contextmanager
def _noting_reads() -> Iterator[list[str]]:
    """A data file that is read on import is a source of the module as much as the code is."""
    opened: list[str] = []
    real, is_noting = io.open, True

    def noting(file: Any, *arguments: Any, **options: Any) -> Any:
        if is_noting and isinstance(file, str | os.PathLike):
            opened.append(os.fspath(file))
        return real(file, *arguments, **options)

    builtins.open = io.open = noting
    try:
        yield opened
    finally:
        builtins.open = io.open = real
        is_noting = False


def _import(project: Project) -> ModuleType:
    *packages, stem = project.file.removesuffix(".py").split("/")
    if packages:
        return importlib.import_module(".".join([*packages, stem]))
    # By its path, since its name may be that of a standard module, or no identifier at all.
    is_taken = stem in sys.stdlib_module_names or stem in sys.modules or "." in stem
    name = "_gale_user" if is_taken else stem
    spec = importlib.util.spec_from_file_location(name, f"{project.root}/{project.file}")
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _operators_in(module: ModuleType) -> dict[str, type[Operator]]:
    """Those that it defines; or, if it has none, those that it imports."""
    kinds = {
        name: it
        for name, it in vars(module).items()
        if isinstance(it, type) and issubclass(it, Bolt | BatchBolt | Spout)
        if it not in (Bolt, BatchBolt, Spout) and not name.startswith("_")
    }
    own = {name: it for name, it in kinds.items() if it.__module__ == module.__name__} or kinds
    whole = {name: it for name, it in own.items() if not inspect.isabstract(it)}
    for name, kind in {} if whole else own.items():
        raise TypeError(f"`{name}` lacks the method `{min(kind.__abstractmethods__)}`")
    if not whole:
        raise TypeError("it has no class that extends `Bolt`, `BatchBolt` or `Spout` from `gale`")
    for kind in whole.values():
        check_methods(kind)
    return whole


def _own_modules(project: Project) -> dict[str, ModuleType]:
    files = ((vars(it).get("__file__"), it) for it in sys.modules.values() if inspect.ismodule(it))
    return {path: it for path, it in files if path and path.startswith(f"{project.root}/")}


def _own_files(project: Project) -> list[str]:
    return list(_own_modules(project))


def _import_late_imports(project: Project) -> None:
    """Imports now what the user's functions would, since their own files are not shelved."""
    seen: set[str] = set()
    while fresh := {path: it for path, it in _own_modules(project).items() if path not in seen}:
        seen.update(fresh)
        for path, module in fresh.items():
            for statement in _late_imports(ast.parse("".join(linecache.getlines(path)))):
                code = compile(ast.Module([statement], []), path, "exec")
                exec(code, {"__name__": module.__name__, "__package__": module.__package__})


def _late_imports(node: ast.AST, is_late: bool = False) -> Iterator[ast.stmt]:
    """Those under an `if` or a `try` may not be meant to work, so their errors are passed over."""
    for child in ast.iter_child_nodes(node):
        if is_late and isinstance(child, ast.Import | ast.ImportFrom):
            if isinstance(node, ast.FunctionDef):
                yield child
            else:
                handler = ast.ExceptHandler(None, None, [ast.Pass()])
                guarded = ast.copy_location(ast.Try([child], [handler], [], []), child)
                yield ast.fix_missing_locations(guarded)
        yield from _late_imports(child, is_late or isinstance(child, ast.FunctionDef))


def _shelve_libraries(project: Project) -> None:
    shelf = Shelf()
    shelf.stock(_STANDARD_LIBRARY)
    unused_native = _native_packages(project) - set(sys.modules)
    everything = {entry.removesuffix(".py") for entry in os.listdir(project.dependencies)}
    shelf.stock(project.dependencies, everything - unused_native)
    sys.meta_path.append(shelf)


def _native_packages(project: Project) -> set[str]:
    """The installed packages that have compiled parts."""
    found = set()
    for folder, _, files in os.walk(project.dependencies):
        for name in (file for file in files if file.endswith(".so")):
            path = os.path.relpath(f"{folder}/{name}", project.dependencies)
            found.add(path.split("/")[0].split(".")[0])
    return found


def _import_trouble(error: BaseException, project: Project) -> dict[str, str]:
    """Names the package, if the error comes of one that is native or is not installed."""
    native, trace = _native_packages(project), error.__traceback__
    missing = error.name or "" if isinstance(error, ModuleNotFoundError) else ""
    passed = [missing.partition(".")[0]]
    while trace is not None:
        passed.append(trace.tb_frame.f_globals.get("__name__", "").partition(".")[0])
        trace = trace.tb_next
    for name in reversed(passed):
        if name in native and isinstance(error, ImportError | OSError):
            return {"native": name}
    if passed[0] in sys.stdlib_module_names:
        return {"native": missing.lstrip("_")}
    return {"missing": passed[0]} if missing else {}
