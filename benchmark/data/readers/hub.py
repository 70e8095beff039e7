"""Data sets on the Hugging Face hub. Nothing here touches the network until a step runs."""

import math
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from benchmark.data.readers.columns import Field, field_text, locate_fields
from benchmark.data.readers.records import Record
from benchmark.errors import InputError, is_disk_full

CONVERTED = "refs/convert/parquet"
"""The hub's own copy of a data set. It has a folder for each config."""

_NAME = re.compile(r"hf:(?P<name>\w[\w.-]*/[\w.-]+)(?::(?P<config>[^:@\s]+))?(?:@(?P<split>\w+))?", re.ASCII | re.I)
_TIMEOUT_SECONDS = 10
_BATCH = 100
_SHARDS_AT_ONCE = 16
_RETRY_PAUSES = (0, 2, 10)
"""Seconds. The library has by then waited for a lost connection itself."""


class HubSplit(NamedTuple):
    name: str
    config: str | None
    split: str
    branch: str | None = None

    def __str__(self) -> str:
        return f"hf:{self.name}{f':{self.config}' if self.config else ''} ({self.split})"


def hub_split(typed: str, split: str, place: str) -> HubSplit:
    """`split` is for a name without one."""
    if not (found := _NAME.fullmatch(typed.strip())):
        raise InputError(f'{place}: "{typed}" is no data set of the hub. Write hf:owner/name[:config][@split].')
    return HubSplit(found["name"], found["config"], found["split"] or split)


def latest_revision(name: str, branch: str | None) -> str:
    from huggingface_hub import HfApi

    try:
        return str(HfApi().dataset_info(name, revision=branch, timeout=_TIMEOUT_SECONDS).sha)
    except Exception as error:  # the hub's client and its HTTP library share no base class
        raise InputError(f"the hub did not give the data set {name} ({_reason(error)}).") from None


def read_hub(
    source: HubSplit,
    revision: str,
    columns: Sequence[str],
    nested: Collection[str],
    optional: Sequence[str] = (),
    *,
    stream: bool,
    shards: list[int] | None = None,
    spread: bool = False,
) -> Iterator[Record]:
    """Rows as a JSON file would give them. Unless it is streamed, the data set goes to the cache of `datasets`.

    A stream that breaks goes on in the shard that it was in. `shards` has the number of rows before each shard that was
    begun: reading starts at the last, and adds each further one as it reaches it.

    With `spread`, evenly spaced shards give their rows in turns, and count as one shard.
    """
    shards, groups = shards or [0], 1
    data, row, pauses = None, shards[-1], iter(_RETRY_PAUSES)
    while data is None or len(shards) <= groups:
        try:
            if data is None:
                data = _load(source, revision, stream)
                groups = math.ceil(data.num_shards / (_SHARDS_AT_ONCE if spread else 1)) if stream else 1
                continue
            numbers = range(len(shards) - 1, data.num_shards, groups) if stream else ()
            group = [data.shard(data.num_shards, number) for number in numbers] or [data]
            turns = zip_longest(*(_values(shard, source, columns, nested, optional) for shard in group))
            for values in islice((each for turn in turns for each in turn if each is not None), row - shards[-1], None):
                row, pauses = row + 1, iter(_RETRY_PAUSES)
                yield Record(row, values)
            shards.append(row)
        except Exception as error:
            if isinstance(error, InputError) or is_disk_full(error):
                raise
            if data is None or not stream or (pause := next(pauses, None)) is None:
                advice = "Check its name and the connection, and run again" + " to go on from there" * bool(row)
                raise InputError(
                    f"{source} cannot be read{f' past row {row:,}' * bool(row)} ({_reason(error)}). {advice}."
                ) from error
            time.sleep(pause)
    if not row:
        raise InputError(f"{source}: empty, with no records to read. Name another data set.")


def shard_count(source: HubSplit, revision: str) -> int:
    try:
        return _load(source, revision, stream=True).num_shards
    except Exception as error:
        if is_disk_full(error):
            raise
        advice = "Check its name and the connection, and run again"
        raise InputError(f"{source} cannot be read ({_reason(error)}). {advice}.") from error


def _load(source: HubSplit, revision: str, stream: bool) -> Any:
    os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # for when a metric has imported the library already
    datasets.disable_progress_bars()
    chosen = {"data_dir" if source.branch == CONVERTED else "name": source.config}
    return datasets.load_dataset(source.name, **chosen, split=source.split, revision=revision, streaming=stream)


def _values(
    data: Any, source: HubSplit, columns: Sequence[str], nested: Collection[str], optional: Sequence[str]
) -> Iterator[dict[str, str]]:
    for batch in data.iter(_BATCH):
        stored, found = list(batch.values()), locate_fields(list(batch), columns, optional, str(source))
        for values in zip(*(stored[field.position] for field in found.values()), strict=True):
            cells = zip(found.items(), values, strict=True)
            yield {name: _text(field, value, name, name in nested, source) for (name, field), value in cells}


def _text(field: Field, value: object, column: str, may_nest: bool, source: HubSplit) -> str:
    try:
        return field_text(field, value, column, may_nest)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
