"""The exceptions that tell Gale what to do, and any exception in words."""

import linecache
import os
from types import TracebackType

_SDK_FOLDER = os.path.dirname(__file__)
_MAX_FRAMES = 12

folder_names: dict[str, str] = {}
"""What to show in place of the folders that a guest was built from."""


class Reject(Exception):
    """The tuple can never work: it is a dead letter at once."""


class StateError(Exception):
    """State was used where it cannot be, or is over its budget."""


class Retry(Exception):
    """Something else is down: the call is made again until it works, and no try is counted."""


def plain_text(text: object) -> str:
    """Text that is safe to send, even from an object whose `__str__` is broken."""
    try:
        return str(text).encode("utf-8", "backslashreplace").decode()
    except Exception:
        return f"({type(text).__name__})"


def explain(error: BaseException) -> str:
    """What went wrong and then where, innermost first, since Gale cuts a long error short."""
    if isinstance(error, Reject | Retry):
        return plain_text(error) or type(error).__name__
    lines: list[str] = []
    cause: BaseException | None = error
    for lead in ("", "caused by ", "caused by "):
        if cause is None:
            break
        frames = _frames(cause.__traceback__)
        lines.append(f"{lead}{type(cause).__name__}: {_message(cause)}".removesuffix(": "))
        lines += [f"  at {frame}" for frame in frames]
        lines += [f"  help: {hint}" for hint in _hints(cause, frames)]
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
    return plain_text("\n".join(lines))


def _message(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        place = f"{_shown(error.filename)}:{error.lineno}"
        return f"{error.msg}\n  at {place}: {(error.text or '').strip()}"
    # A KeyError would put a whole sentence in quotes.
    is_sentence = isinstance(error, KeyError) and error.args and "`" in plain_text(error.args[0])
    return plain_text(error.args[0] if is_sentence else error)[:1000]


def _frames(trace: TracebackType | None) -> list[str]:
    frames = []
    while trace is not None:
        code, number = trace.tb_frame.f_code, trace.tb_lineno
        if not code.co_filename.startswith((_SDK_FOLDER + os.sep, "<frozen", "<gale")):
            source = linecache.getline(code.co_filename, number).strip()[:120]
            place = f"{_shown(code.co_filename)}:{number} in {code.co_name}"
            frames.append(f"{place}: {source}" if source else place)
        trace = trace.tb_next
    frames.reverse()
    if len(frames) > _MAX_FRAMES:
        frames[_MAX_FRAMES // 2 : -_MAX_FRAMES // 2] = ["..."]
    return frames


def _shown(path: str) -> str:
    for folder, name in folder_names.items():
        if path.startswith(folder):
            return name + path[len(folder) :]
    return path


def _hints(error: BaseException, frames: list[str]) -> list[str]:
    if not folder_names:
        return []
    if any(frame.startswith("python/socket.py") for frame in frames):
        return ["the sandbox has no sockets; use `gale.http`, or run this code with `shell:`"]
    if isinstance(error, RuntimeError) and "start new thread" in plain_text(error):
        return ["the sandbox has no threads; raise `parallelism`, or run this code with `shell:`"]
    if isinstance(error, FileNotFoundError | PermissionError):
        return [
            "a method can open only what is in `allow.dirs`, and read the files of packages; "
            "read any other file at the top level"
        ]
    return []
