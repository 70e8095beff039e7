"""A class in a user's own file. Imports no torch.

A plugin is known by the content of its files, so that a step's id follows edits and not moves. Each process is told
where those files are.
"""

import ast
import hashlib
import sys
import traceback
from collections.abc import Mapping, Sequence
from functools import cache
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
    """The hash of its file, and of those beside it that it imports."""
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
    files = _files(path)
    _loaded_files.update(map(str, files))
    for name, imported in list(sys.modules.items()):  # an earlier version, in a notebook
        if isinstance(imported, ModuleType) and vars(imported).get("__file__") in set(map(str, files[1:])):
            del sys.modules[name]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = ModuleType(f"plugin_{content[:16]}")
    sys.modules[module.__name__] = module
    module.__file__ = str(path)
    # Python's own cache goes by size and date, which an edit may keep.
    usual, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = usual
    return module


def _content(path: Path) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(file.read_bytes()).digest() for file in _files(path))).hexdigest()


def _files(path: Path) -> list[Path]:
    """The file, and the modules and packages of its folder that it imports, directly or not."""
    files = [path]
    for file in files:
        try:
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
        except (SyntaxError, ValueError):  # running it reports that
            continue
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
        for top in sorted({name.partition(".")[0] for name in names} - {"benchmark", "lightning_modules"}):
            found = [*path.parent.glob(f"{top}.py"), *sorted(path.parent.glob(f"{top}/**/*.py"))]
            files += [each for each in found if each not in files]
    return files


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list | tuple) else value
