"""Reading a part of a predictions file, where all of it would be too slow or too much to show."""

import json
from pathlib import Path
from typing import Any


def evenly_spaced(path: Path, most: int) -> list[dict[str, Any]]:
    """Not the first rows, because files are often sorted by label."""
    lines = path.read_bytes().splitlines()
    count = min(most, len(lines))
    return [json.loads(lines[part * len(lines) // count]) for part in range(count)]
