"""The experiments and scales that come with the package."""

from pathlib import Path

from benchmark.errors import InputError
from lightning_modules.checks import suggestion

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it at the top.
FOLDER = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent / "experiments"


def experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


def scales() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("scales/*.yaml"))}


def locate(experiment: str | Path) -> Path:
    """A file, or else the shipped experiment of that name."""
    path, shipped = Path(experiment).expanduser(), experiments()
    if path.is_file():
        return path
    if str(experiment) in shipped:
        return shipped[str(experiment)]
    raise InputError(f'"{experiment}" is neither a file nor a shipped experiment. {suggestion(path.stem, shipped)}')
