"""The data files of a folder that `datasets` wrote with `save_to_disk`."""

import json
from pathlib import Path

from benchmark.errors import InputError

_STATE = "state.json"


def saved_files(folder: Path, place: str) -> list[Path]:
    """In the order of the rows, and none if it is another kind of folder. `map` leaves its caches here too."""
    if (folder / "dataset_dict.json").is_file():
        splits = ", ".join(str(state.parent) for state in sorted(folder.glob(f"*/{_STATE}")))
        raise InputError(f"{place}: {folder} is a saved DatasetDict. Name the folder of one split: {splits or 'none'}.")
    if not ((folder / _STATE).is_file() and (folder / "dataset_info.json").is_file()):
        return []
    try:
        paths = [folder / each["filename"] for each in json.loads((folder / _STATE).read_bytes())["_data_files"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{place}: {folder / _STATE} is damaged. Save the data set again.") from None
    if not paths:
        raise InputError(f"{place}: {folder}: empty, with no records to read. Add some, or name another folder.")
    return paths
