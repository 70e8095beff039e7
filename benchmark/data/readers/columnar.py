"""Records from Parquet files and from the Arrow files that `datasets` saves, a batch of rows at a time."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from benchmark.data.readers.columns import Field, field_text, locate_fields
from benchmark.data.readers.text_files import MAX_RECORD, unreadable
from benchmark.errors import InputError

_MAX_ROW_BYTES = 4 * MAX_RECORD  # UTF-8 spends at most 4 on a character
_BATCH_BYTES = 1 << 28
_BATCH_ROWS = 1024
_BUFFER_BYTES = 1 << 20
_SPLIT = "Split it into smaller records."
_END_MARKER = b"\xff\xff\xff\xff\0\0\0\0"

Batch = dict[str, tuple[Field, pa.Array]]
Batches = Iterator[Batch]


def read_columnar(
    path: Path, form: str, columns: Sequence[str], optional: Sequence[str], nested: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Rows are counted from 1, in place of lines."""
    row = 1
    try:
        with path.open("rb") as file:
            for batch in (_parquet_batches if form == "parquet" else _arrow_batches)(file, path, columns, optional):
                for values in _rows(batch, nested, path, row):
                    yield row, values
                    row += 1
    except MemoryError:
        raise InputError(
            f"{path}:{row}: this row or one near it does not fit in memory, and the limit is {MAX_RECORD:,} "
            f"characters. {_SPLIT}"
        ) from None
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        # Arrow reports damaged data as an OSError too, but without a number.
        if isinstance(error, OSError) and error.errno:
            raise unreadable(path, error) from None
        kind = "Parquet" if form == "parquet" else "an Arrow stream, as `save_to_disk` writes it"
        reason = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(
            f"{path}:{row}: cannot be read as {kind} ({reason}). Copy or save it again, and do not gzip it."
        ) from None


def described_columns(path: Path, form: str) -> dict[str, list[str]]:
    """Each name, with those of the classes that `datasets` has noted for it. Empty for a file that is broken."""
    with suppress(pa.ArrowException, OSError, ValueError), path.open("rb") as file:
        schema = pq.read_schema(file) if form == "parquet" else pa.ipc.open_stream(file).schema
        names = [name for field in schema for name in _field_names(field.name, field.type)]
        return {name: _class_names(schema, name) for name in names}
    return {}


def _field_names(name: str, kind: pa.DataType) -> list[str]:
    kind = kind.value_type if pa.types.is_list(kind) or pa.types.is_large_list(kind) else kind
    if not pa.types.is_struct(kind):
        return [name]
    return [each for part in kind for each in _field_names(f"{name}.{part.name}", part.type)]


def _class_names(schema: pa.Schema, column: str) -> list[str]:
    try:
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        return list(map(str, feature.get("feature", feature)["names"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        return []


def _parquet_batches(file: BinaryIO, path: Path, columns: Sequence[str], optional: Sequence[str]) -> Batches:
    # Without a buffer, a whole row group is loaded at once.
    parquet = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
    stored = parquet.schema_arrow.names
    fields = locate_fields(stored, columns, optional, str(path))
    names = {column: stored[field.position] for column, field in fields.items()}
    first = 1
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        # Of all columns: pyarrow aborts the process when it is asked about one whose metadata is damaged.
        size = group.total_byte_size
        if size > group.num_rows * _MAX_ROW_BYTES > 0:
            raise _too_large(f"{path}:{first}", f"one of the {group.num_rows:,} record(s) from this row on")
        # One value may be nearly all of the group's size, and be repeated in every row at no cost in the file.
        rows = min(_BATCH_BYTES // (size + 1) + 1, _BATCH_ROWS)
        for batch in parquet.iter_batches(rows, [number], list(dict.fromkeys(names.values())), use_threads=False):
            yield {column: (fields[column], batch.column(name)) for column, name in names.items()}
            first += batch.num_rows
    if first - 1 != parquet.metadata.num_rows:
        raise ValueError(f"it should have {parquet.metadata.num_rows:,} rows")


def _arrow_batches(file: BinaryIO, path: Path, columns: Sequence[str], optional: Sequence[str]) -> Batches:
    stream = pa.ipc.open_stream(file, options=pa.ipc.IpcReadOptions(use_threads=False))
    fields = locate_fields(stream.schema.names, columns, optional, str(path))
    # Arrow takes the end of the file for the end of the stream. Checked first, for those who read only a few rows.
    size = os.fstat(file.fileno()).st_size
    if os.pread(file.fileno(), len(_END_MARKER), size - len(_END_MARKER)) != _END_MARKER:
        raise _no_end_marker(path)
    read = file.tell()
    for batch in stream:
        read = file.tell()
        arrays = {column: (field, batch.column(field.position)) for column, field in fields.items()}
        for _, array in arrays.values():
            array.validate(full=True)  # a damaged offset would crash the process
        yield arrays
    if read == size:  # the last values only looked like the marker
        raise _no_end_marker(path)
    if file.tell() < size:
        raise InputError(f"{path}: more data follows the Arrow stream's end marker. Keep each stream in its own file.")


def _rows(batch: Batch, nested: Collection[str], path: Path, first: int) -> Iterator[dict[str, str]]:
    arrays = [_as_written(array) for _, array in batch.values()]
    is_large = sum(array.nbytes for array in arrays) > _MAX_ROW_BYTES
    for index in range(len(arrays[0])):
        # Before any copy: Python's objects take many times the room of Arrow's.
        if is_large and sum(array.slice(index, 1).nbytes for array in arrays) > _MAX_ROW_BYTES:
            raise _too_large(f"{path}:{first + index}", "this record")
        try:
            values = {
                column: field_text(field, array[index].as_py(maps_as_pydicts="strict"), column, column in nested)
                for (column, (field, _)), array in zip(batch.items(), arrays, strict=True)
            }
        except KeyError:
            raise InputError(f"{path}:{first + index}: a map holds a key twice. Remove one.") from None
        except InputError as error:
            raise InputError(f"{path}:{first + index}: {error}") from None
        if sum(map(len, values.values())) >= MAX_RECORD:
            raise _too_large(f"{path}:{first + index}", "this record")
        yield values


def _as_written(array: pa.Array) -> pa.Array:
    """Widened directly, a float32 of 2.57 would read 2.569999933242798."""
    return array.cast(pa.string()).cast(pa.float64()) if pa.types.is_float32(array.type) else array


def _no_end_marker(path: Path) -> InputError:
    return InputError(
        f"{path}: the Arrow stream has no end marker, so it was cut short or its writer was not closed. "
        "Copy or save it again."
    )


def _too_large(place: str, which: str) -> InputError:
    return InputError(f"{place}: {which} reaches the limit of {MAX_RECORD:,} characters. {_SPLIT}")
