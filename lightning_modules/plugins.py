"""A class in a user's own file. Imports no torch.

A plugin is known by the content of its files, so that a step's id follows edits and not moves. Each process is told
where those files are.
"""

import ast
import hashlib
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from lightning_modules.checks import SettingError, suggestion

INTERNAL = {"internal": True}
"""The metadata of a settings field that no file can set."""

_paths: dict[str, Path] = {}
_loaded_files: set[str] = set()


class Plugin(NamedTuple):
    content: str
    """The hash of its file, and of the user's own that it imports."""
    name: str
    settings: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, stored: Sequence[Any]) -> "Plugin":
        """From JSON, which has only lists."""
        return cls(*_as_tuples(stored))

    @property
    def kind(self) -> Any:
        module = _module(self.content)
        classes = [name for name, value in vars(module).items() if isinstance(value, type)]
        if self.name not in classes:
            hint = suggestion(self.name, classes) if classes else "Define it there."
            raise SettingError(f'{_paths[self.content].name} has no class "{self.name}". {hint}')
        return getattr(module, self.name)

    def build(self, *arguments: Any, **keywords: Any) -> Any:
        return self.kind(*arguments, **keywords, **dict(self.settings))


def register(path: Path) -> str:
    """Gives the plugin's `content`."""
    _paths[content := _content(path)] = path
    return content


def known_paths() -> dict[str, str]:
    return {content: str(path) for content, path in _paths.items()}


def learn_paths(paths: Mapping[str, str]) -> None:
    _paths.update({content: Path(path) for content, path in paths.items()})


def own_traceback(error: BaseException, with_message: bool = True) -> str | None:
    """From the first frame in a plugin's files, without their folders. None if the error is none of theirs."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [number for number, frame in enumerate(frames) if frame.filename in _loaded_files]
    is_syntax = isinstance(error, SyntaxError) and error.filename in _loaded_files
    if not own and not is_syntax:
        return None
    lines = traceback.format_list([frames[number] for number in own])
    lines += traceback.format_exception_only(error) if with_message else [type(error).__name__]
    text = "Traceback (most recent call last):\n" + "".join(lines).rstrip()
    for file in _loaded_files:
        text = text.replace(file, Path(file).name)
    return text


@cache
def _module(content: str) -> ModuleType:
    if content not in _paths:
        raise SettingError("it needs a plugin that the experiment does not name")
    if not (path := _paths[content]).is_file() or _content(path) != content:
        raise SettingError(f"{path.name} has changed or moved since the run began. Run the command again.")
    helpers = _helpers(path)
    _require_distinct(path, helpers)
    _loaded_files.update(map(str, _files(path)))
    for name in [name for name in sys.modules if name.partition(".")[0] in helpers]:  # an earlier version
        del sys.modules[name]
    module = ModuleType(f"plugin_{content[:16]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    for cached in (Path(cache_from_source(str(file))) for files in helpers.values() for file in files):
        with suppress(OSError):  # Python's own cache goes by size and date, which an edit may keep
            cached.unlink()
    sys.path.insert(0, folder := str(path.parent))
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    finally:
        # Last from now on, so that a user's evaluate.py hides no library.
        sys.path.remove(folder)
        sys.path.extend({folder} - set(sys.path))
    return module


def _require_distinct(path: Path, helpers: Mapping[str, list[Path]]) -> None:
    """A process holds one module of a name, so one plugin would run the other's."""
    for content, other in _paths.items() if helpers else ():
        if other.parent != path.parent and other.is_file() and _content(other) == content:
            for name, files in _helpers(other).items():
                if name in helpers and _hash(files) != _hash(helpers[name]):
                    raise SettingError(f'{path} and {other} import different modules named "{name}". Rename one.')


def _content(path: Path) -> str:
    return _hash(_files(path))


def _hash(files: Sequence[Path]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)).hexdigest()


def _files(path: Path) -> list[Path]:
    return [path, *(file for files in _helpers(path).values() for file in files)]


def _helpers(path: Path) -> dict[str, list[Path]]:
    """The user's own modules and packages that it imports, directly or not."""
    helpers: dict[str, list[Path]] = {}
    unread = [path]
    while unread:
        try:
            nodes = list(ast.walk(ast.parse(unread.pop().read_bytes())))
        except (SyntaxError, ValueError):  # running it reports that
            continue
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
        for top in sorted({name.partition(".")[0] for name in names} - {*helpers, "benchmark", "lightning_modules"}):
            if files := _own_sources(top, path.parent):
                helpers[top] = files
                unread += files
    return helpers


def _own_sources(name: str, folder: Path) -> list[Path]:
    """None for an installed package."""
    PathFinder.invalidate_caches()
    if name in sys.stdlib_module_names or not (spec := PathFinder.find_spec(name, [str(folder), *sys.path])):
        return []
    places = [Path(place) for place in spec.submodule_search_locations or [str(spec.origin)]]
    own = (place for place in places if not {"site-packages", "dist-packages"} & set(place.parts))
    return [file for place in own for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])]


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list | tuple) else value
