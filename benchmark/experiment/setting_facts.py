"""What the settings classes say about a key, for the JSON Schema."""

import ast
import inspect
import re
from dataclasses import Field, replace
from functools import cache, reduce
from itertools import pairwise
from typing import Any

from benchmark.experiment.schema import KEYS, field_name
from benchmark.experiment.settings import Settings
from lightning_modules.checks import SettingError


def declaration(key: str) -> Field[Any]:
    owner, name = _owner(key)
    return owner.__dataclass_fields__[name]


def description(key: str) -> str:
    """The docstring under the field, or else that of a section's class."""
    owner, name = _owner(key)
    return _docstrings(owner).get(name) or _docstrings(KEYS[key].kind).get("", "")


def choices(key: str) -> list[str]:
    """The words that a setting takes, which its class lists when it refuses another. None if it takes any."""
    *sections, name = map(field_name, key.split("."))
    section: Any = reduce(getattr, sections, Settings())
    try:
        replace(section, **{name: "?"})
    except SettingError as error:
        if listed := re.search(r"Choose from: ([\w, ]+)\.", str(error)):
            return listed[1].split(", ")
    return []


def _owner(key: str) -> tuple[Any, str]:
    section, _, name = key.rpartition(".")
    return KEYS[section].kind if section else Settings, field_name(name)


@cache
def _docstrings(kind: Any) -> dict[str, str]:
    """By field, and the class's own under "". Python keeps none for a field, so they are read from the source."""
    found = {}
    for base in reversed(getattr(kind, "__mro__", ())):
        if "__dataclass_fields__" in vars(base):
            (definition,) = (each for each in _classes(inspect.getmodule(base)) if each.name == base.__name__)
            found[""] = ast.get_docstring(definition) or ""
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        found[name] = inspect.cleandoc(text)
    return found


@cache
def _classes(module: Any) -> list[ast.ClassDef]:
    return [node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.ClassDef)]
