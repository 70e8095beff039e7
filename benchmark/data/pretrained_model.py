"""What planning needs to know about a pretrained or an exported model, read without its weights."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from benchmark.data.model_files import CONFIG, hub_config, local_folder
from benchmark.data.tokenizers.chat import WITHOUT_TEMPLATE, ChatTemplate
from benchmark.data.tokenizers.pretrained import open_tokenizer
from benchmark.data.tokenizers.subwords import OWN_FOLDER
from benchmark.errors import InputError, first_line
from lightning_modules.config.huggingface import HuggingFaceSpec, model_config, read_t5_config
from lightning_modules.heads import Head
from lightning_modules.vocabulary import SENTINELS

SAFETENSORS = "model.safetensors"
OWN_TYPE = "ablation_bench"
"""In the config.json of an exported model that transformers has no class for."""
OWN_DESCRIPTION, OWN_FORMAT = "model.json", 1

# transformers takes the first of these formats that is there. Large models come in several files and an index.
_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")
_VOCABULARIES = ("spiece.model", "tokenizer.json", "vocab.txt")
_TOKENIZER_FILES = (*_VOCABULARIES, "added_tokens.json", "special_tokens_map.json", "tokenizer_config.json")
_CHAT_TEMPLATE = "chat_template.jinja"
_OF_OTHER_TOKENIZERS = ("vocab.json", "merges.txt", "*.spm", "*.codes", "tokenizer.model", "sentencepiece*.model")


@dataclass(frozen=True)
class PretrainedModel:
    location: str
    """A hub name, or an absolute folder."""
    revision: str | None
    """The hub's commit."""
    files: tuple[Path, ...]
    """A folder's config, weights and tokenizer, whose content says which model it is."""
    sizes: tuple[tuple[str, Any], ...] = ()
    """Keywords for `ModelConfig`."""
    rows: int = 0
    """Of the embedding, as released."""
    sentinels: int = SENTINELS
    wrapped: str | None = None
    """For a model that does not fit our stack, its `HuggingFaceSpec` as JSON."""
    is_exported: bool = False
    """Its folder has a description of our own."""
    heads: tuple[Head, ...] = ()
    """Those of an exported encoder."""

    @property
    def huggingface(self) -> HuggingFaceSpec | None:
        return HuggingFaceSpec.from_json(self.wrapped) if self.wrapped else None

    @property
    def is_chat(self) -> bool:
        return bool(self.huggingface and self.huggingface.framing.is_chat)


def find_pretrained(name: str, folder: Path, chat: bool = True) -> PretrainedModel:
    """`name` is a folder, which may be relative to `folder`, or else a hub name. `chat` allows its chat template."""
    local = local_folder(name, folder)
    if local is None:
        config = hub_config(name, folder)
        return _described(PretrainedModel(name, config.parent.name, ()), name, config, (), chat)
    if not (local / CONFIG).is_file():
        raise InputError(f"{local} has no {CONFIG}. Name a folder that export or transformers' save_pretrained wrote.")
    weights = next(filter(None, (_present(local, (pattern,)) for pattern in _WEIGHTS)), ())
    files = (local / CONFIG, *weights, *_present(local, (*_TOKENIZER_FILES, *_OF_OTHER_TOKENIZERS)))
    files += _present(local / OWN_FOLDER, ("**/*",))
    template = _present(local, (_CHAT_TEMPLATE,))
    changes = tuple((path.stat().st_ctime_ns, path.stat().st_size) for path in (*files, *template))
    is_exported = (own := local / OWN_FOLDER / OWN_DESCRIPTION).is_file()
    model = PretrainedModel(str(local), None, files, is_exported=is_exported)
    found = _described(model, name, own if is_exported else local / CONFIG, changes, chat)
    if not weights:
        raise InputError(f"{local} has no weights. Put the model's model.safetensors or pytorch_model.bin there.")
    return replace(found, files=files + template) if found.is_chat else found


def find_tokenizer_files(name: str, folder: Path) -> tuple[Path, ...] | None:
    """None for a hub name, which is not looked up."""
    local = local_folder(name, folder)
    if local is None:
        return None
    if not _present(local, (*_VOCABULARIES, *_OF_OTHER_TOKENIZERS, "tokenizer_config.json")):
        raise InputError(f"{local} has no tokenizer. Put its {' or '.join(_VOCABULARIES)} there.")
    return _present(local, (*_TOKENIZER_FILES, *_OF_OTHER_TOKENIZERS))


def _present(folder: Path, patterns: tuple[str, ...]) -> tuple[Path, ...]:
    return tuple(path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file())


@lru_cache
def _described(model: PretrainedModel, name: str, file: Path, changes: object, chat: bool) -> PretrainedModel:
    """`changes` only keeps the cache from outliving a folder's files."""
    try:
        config = json.loads(file.read_bytes())
        if not isinstance(config, dict):
            raise ValueError("it is not a JSON object")
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read: {error}. Replace it with the model's own {file.name}.") from None
    with suppress(ValueError):
        sizes, rows = read_t5_config(config)
        return replace(model, sizes=tuple(sizes.items()), rows=rows)
    try:
        return _exported(model, config) if model.is_exported else _wrapped(model, config, chat)
    except InputError:
        raise
    except Exception as error:  # each config class checks its values in its own way
        raise InputError(f'"{name}" cannot be loaded, because {first_line(error)}.') from None


def _exported(model: PretrainedModel, config: dict[str, Any]) -> PretrainedModel:
    if config["format"] != OWN_FORMAT:
        raise ValueError("a later version of ablation-bench exported it")
    if "plugin" in config["model"]:
        raise ValueError("it needs code of its own, which is never run")
    model_config(config["model"])
    return replace(
        model,
        sizes=tuple((key, value) for key, value in config["model"].items() if key != "wrapped"),
        rows=config["rows"],
        sentinels=config["sentinels"],
        wrapped=config["model"].get("wrapped"),
        heads=tuple(Head(*head) for head in config["heads"]),
    )


def _wrapped(model: PretrainedModel, config: dict[str, Any], chat: bool) -> PretrainedModel:
    if config.get("model_type") == OWN_TYPE:
        raise ValueError(f"the folder {OWN_FOLDER}, which export wrote inside it, is missing")
    from lightning_modules.huggingface.networks import measure

    tokenizer = cache(partial(open_tokenizer, model.location, model.revision))
    sizes, huggingface = measure(config, tokenizer)
    model_config(sizes)
    if chat and sizes["architecture"] == "decoder_only" and tokenizer().chat_template:
        try:
            huggingface = replace(huggingface, framing=ChatTemplate(tokenizer()).framing(huggingface.framing))
        except InputError:
            raise InputError(
                f"its chat template cannot write a question and then its answer. To go without it, {WITHOUT_TEMPLATE}."
            ) from None
    wrapped, sentinels = huggingface.to_json(), len(huggingface.framing.sentinels)
    return replace(model, sizes=tuple(sizes.items()), rows=huggingface.rows, sentinels=sentinels, wrapped=wrapped)
