"""A released model's weights, in the form that a training step leaves its own."""

from typing import Any

import torch
from torch import Tensor
from transformers import T5ForConditionalGeneration

from benchmark.data.tokenizer import load_tokenizer
from benchmark.errors import InputError, is_disk_full
from benchmark.steps.job import Job
from benchmark.workspace import WEIGHTS
from lightning_modules.architectures.encoder_decoder import EncoderDecoder
from lightning_modules.transformer.t5_weights import from_t5
from lightning_modules.vocabulary import embedding_rows


def fetch_weights(job: Job) -> dict[str, Any]:
    location, ids = job.context["location"], load_tokenizer(job.input("tokenizer")).vocabulary.size
    model = _load(location, job.spec["revision"])
    if (released_rows := model.embedding.table.num_embeddings) < ids:
        raise InputError(
            f'"{location}" embeds {released_rows:,} ids, but the tokenizer has {ids:,}. Use the model\'s own tokenizer.'
        )
    rows, weights = embedding_rows(ids), model.state_dict()
    for name, table_VD in model.embedding.state_dict(prefix="embedding.").items():
        weights[name] = _resized(table_VD, rows)
    with (job.folder / WEIGHTS).open("wb") as file:
        torch.save(weights, file)
    return {"parameters": model.config.parameter_count(rows)}


def _load(location: str, revision: str | None) -> EncoderDecoder:
    try:
        loaded: Any = T5ForConditionalGeneration.from_pretrained(
            location,
            revision=revision or "main",
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
        t5, found = loaded
        # transformers only warns, and draws what is missing or misshapen at random.
        if missing := sorted(found["missing_keys"]):
            raise ValueError(f"it lacks {len(missing)} of the weights that its config calls for, such as {missing[0]}")
        if spare := sorted(key for key in found["unexpected_keys"] if ".block." in key):
            raise ValueError(f"it has layers that its config leaves out, such as {spare[0]}")
        if misshapen := sorted(key for key, *_ in found["mismatched_keys"]):
            raise ValueError(f"some weights have other shapes than its config gives them, such as {misshapen[0]}")
        return from_t5(t5)
    except Exception as error:  # each file format and the hub client have their own types
        if is_disk_full(error) or isinstance(error, MemoryError):
            raise
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        advice = "Check the connection to the hub" if revision else "Check that its files are whole and of one model"
        raise InputError(f'"{location}" cannot be loaded: {cause}. {advice}.') from error


def _resized(table_VD: Tensor, rows: int) -> Tensor:
    """A new row is the mean of the others, so its chance is at most the average. A row of zeros can beat them all."""
    return torch.cat([table_VD[:rows], table_VD.mean(0).expand(max(0, rows - len(table_VD)), -1)])
