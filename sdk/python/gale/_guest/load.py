"""Imports the user's file at build time, and reports to Gale's builder how that went."""

import ast
import importlib
import importlib.util
import inspect
import json
import linecache
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from .._errors import explain, folder_names
from .._libraries import STANDARD_LIBRARY, Libraries
from .._mount import Mount
from .._operators import BatchBolt, Bolt, Spout
from .._tasks import Operator, check_methods


@dataclass(frozen=True)
class Project:
    """All are paths within the sandbox."""

    root: str
    file: str
    """Relative to `root`."""
    dependencies: str
    time_zones: str
    """Where the package `tzdata` is, for a project whose dependencies lack it."""
    report: str


def load(project: Project) -> dict[str, type[Operator]]:
    """The file's bolts and spouts, by name."""
    folder_names.update({f"{it}/": "" for it in (project.root, project.dependencies)})
    folder_names[f"{STANDARD_LIBRARY}/"] = "python/"
    report: dict[str, Any] = {}
    libraries = Libraries(project.dependencies, project.time_zones)
    mount = Mount(libraries.image)
    mount.install()
    try:
        # A data file that is read on import is a source of the module as much as the code is.
        opened: list[object] = []
        listed: list[object] = []
        mount.opened, mount.listed = opened, listed
        operators = _operators_in(_import(project))
        _import_late_imports(project)
        if "asyncio" in sys.modules or any(map(check_methods, operators.values())):
            from .._event_loop import install

            install()
        mount.opened = mount.listed = None
        if zoneinfo := sys.modules.get("zoneinfo"):
            # Otherwise every task would compile the modules that it imports to find a zone.
            zoneinfo.ZoneInfo("UTC")
        for path in _own_files(project):
            # With no time of change, the entry is never checked against the file, which will go.
            linecache.cache[path] = (0, None, linecache.getlines(path), path)
        packages = _own_packages(project)
        files = {
            it for it in _inside(project, [*_own_files(project), *opened]) if os.path.isfile(it)
        }
        # The importer lists its folders too, but a new file there changes no import that worked.
        folders = _inside(project, listed) - set(sys.path_importer_cache)
        for name, paths in (("sources", files), ("listed", folders), ("packages", packages)):
            report[name] = [os.path.relpath(path, project.root) for path in paths]
        report["warnings"] = libraries.pack(packages)
        return operators
    except BaseException as error:
        report.update(error=explain(error), **_import_trouble(error, libraries.native))
        raise
    finally:
        with open(project.report, "w", encoding="utf-8") as file:
            json.dump(report, file)


def _inside(project: Project, paths: Iterable[object]) -> set[str]:
    named = (os.fsdecode(it) for it in paths if isinstance(it, str | bytes | os.PathLike))
    return {it for it in map(os.path.normpath, named) if it.startswith(f"{project.root}/")}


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


def _own_packages(project: Project) -> list[str]:
    """The folders of the project's imported packages, but for those that the file itself is in.

    Such a folder may also hold a topology's input, its output and its secrets.
    """
    files = map(os.path.split, _own_files(project))
    folders = {folder for folder, name in files if name == "__init__.py"}
    file = f"{project.root}/{project.file}"
    others = {it for it in folders if not file.startswith(f"{it}/")}
    return sorted(it for it in others if os.path.dirname(it) not in others)


def _import_late_imports(project: Project) -> None:
    """Imports now what the user's functions would, since their own files will be gone."""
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


def _import_trouble(error: BaseException, native: set[str]) -> dict[str, str]:
    """Names the package, if the error comes of one that is native or is not installed."""
    trace = error.__traceback__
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
