"""Finds a released model, in a folder or on the Hugging Face hub, and reads its sizes without its weights."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.errors import InputError, is_disk_full
from lightning_modules.architectures.t5_config import read_t5_config

HUB_TIMEOUT_SECONDS = 10

_CONFIG = "config.json"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
# transformers takes the first of these formats that is there. Large models come in several files and an index.
_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")
_VOCABULARIES = ("spiece.model", "tokenizer.json", "vocab.txt")
_TOKENIZER_FILES = (*_VOCABULARIES, "added_tokens.json", "special_tokens_map.json", "tokenizer_config.json")


@dataclass(frozen=True)
class Released:
    location: str
    """A hub name, or an absolute folder."""
    revision: str | None
    """The hub's commit."""
    files: tuple[Path, ...]
    """A folder's config, weights and tokenizer, whose content says which model it is."""
    sizes: tuple[tuple[str, Any], ...]
    """Keywords for `ModelConfig`."""
    rows: int
    """Of the embedding, as released."""


def find_released(name: str, folder: Path) -> Released:
    """`name` is a folder, which may be relative to `folder`, or else a hub name."""
    local = _local_folder(name, folder)
    if local is None:
        config = _hub_config(name, folder)
        return Released(name, config.parent.name, (), *_sizes_and_rows(name, config))
    if not (local / _CONFIG).is_file():
        raise InputError(f"{local} has no {_CONFIG}. Name a folder that transformers' save_pretrained wrote.")
    sizes, rows = _sizes_and_rows(name, local / _CONFIG)
    weights = next(filter(None, (sorted(filter(Path.is_file, local.glob(pattern))) for pattern in _WEIGHTS)), None)
    if weights is None:
        raise InputError(f"{local} has no weights. Put the model's model.safetensors or pytorch_model.bin there.")
    return Released(str(local), None, (local / _CONFIG, *weights, *_present(local, _TOKENIZER_FILES)), sizes, rows)


def find_tokenizer_files(name: str, folder: Path) -> tuple[Path, ...] | None:
    """None for a hub name, which is not looked up."""
    local = _local_folder(name, folder)
    if local is None:
        return None
    if not _present(local, _VOCABULARIES):
        raise InputError(f"{local} has no tokenizer. Put its {' or '.join(_VOCABULARIES)} there.")
    return _present(local, _TOKENIZER_FILES)


def _present(folder: Path, names: tuple[str, ...]) -> tuple[Path, ...]:
    return tuple(folder / name for name in names if (folder / name).is_file())


def _local_folder(name: str, folder: Path) -> Path | None:
    """None for what can only be a hub name."""
    try:
        path = (folder / Path(name).expanduser()).resolve()
        if name and path.is_dir():
            return path
        if name and path.exists():
            raise InputError(f"{path} is a file. Name the folder that holds the model's files.")
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f'"{name}" cannot be opened as a folder: {error}') from None
    if not _HUB_NAME.fullmatch(name):
        raise InputError(f'"{name}" is neither a folder (looked for {path}) nor a hub name like google-t5/t5-small.')
    return None


def _hub_config(name: str, folder: Path) -> Path:
    """The cache comes first: planning then needs no network, and a new commit on the hub changes no step's id."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    no_folder = f'"{name}" is not a folder in {folder}'
    try:
        if isinstance(cached := try_to_load_from_cache(name, _CONFIG), str):
            return Path(cached)
        # One short request, where a download would retry for a long time.
        get_hf_file_metadata(hf_hub_url(name, _CONFIG), timeout=HUB_TIMEOUT_SECONDS)
        return Path(hf_hub_download(name, _CONFIG))
    except Exception as error:  # the types for a failed connection depend on the hub client's HTTP library
        if is_disk_full(error):
            raise
        if isinstance(error, errors.RemoteEntryNotFoundError):
            raise InputError(f'"{name}" on the hub has no {_CONFIG}. Name a T5 model of transformers.') from None
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, errors.HFValidationError) or status in (401, 403, 404):
            raise InputError(
                f"{no_folder}, and the hub has no such model that you may read. "
                "Check the name; for a private model, set HF_TOKEN."
            ) from None
        cause = "HF_HUB_OFFLINE is set" if isinstance(error, errors.OfflineModeIsEnabled) else type(error).__name__
        raise InputError(
            f"{no_folder} nor in the Hugging Face cache, and the hub cannot be reached ({cause}). "
            "Try again with a connection, or copy the model into a folder and name that."
        ) from None


def _sizes_and_rows(name: str, file: Path) -> tuple[tuple[tuple[str, Any], ...], int]:
    try:
        config = json.loads(file.read_bytes())
        if not isinstance(config, dict):
            raise ValueError("it is not a JSON object")
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read: {error}. Replace it with the model's own {_CONFIG}.") from None
    try:
        sizes, rows = read_t5_config(config)
    except ValueError as error:
        raise InputError(f'"{name}" does not fit: {str(error).rstrip(".")}. Name a T5, T5 1.1 or FLAN-T5.') from None
    return tuple(sizes.items()), rows
