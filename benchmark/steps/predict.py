"""A trained model's output for each example, and its likelihood of the reference."""

import json
import math
from typing import Any

import numpy as np
import torch

from benchmark.data.tokenizer import load_tokenizer
from benchmark.experiment.settings import Evaluation
from benchmark.steps import ranks
from benchmark.steps.devices import claim_device, is_out_of_memory
from benchmark.steps.examples import Sample
from benchmark.steps.job import Job, StepError
from benchmark.steps.prepare import TEXTS
from benchmark.workspace import PREDICTIONS, WEIGHTS
from lightning_modules.architectures.config import ModelConfig
from lightning_modules.data.sources import Examples
from lightning_modules.prediction import greedy, likelihoods
from lightning_modules.vocabulary import embedding_rows


def predict(job: Job) -> dict[str, Any]:
    device, settings = claim_device(job), Evaluation(**job.spec["evaluate"])
    tokenizer = load_tokenizer(job.input("tokenizer"))
    inputs, targets = (Sample(job.input("examples"), side, settings.limit) for side in ("inputs", "targets"))
    examples = Examples(inputs, targets, job.spec["input_length"])
    # Whole batches are dealt to the ranks, so no example is repeated as padding, and each has the same neighbours.
    by_length = np.argsort(-inputs.lengths(), kind="stable").tolist()
    batches = [
        by_length[start : start + settings.batch_size] for start in range(0, len(by_length), settings.batch_size)
    ]
    mine: dict[int, dict[str, Any]] = {}
    try:
        model = ModelConfig(**job.spec["model"]).build(embedding_rows(tokenizer.vocabulary.size))
        model.load_state_dict(torch.load(job.input("model") / WEIGHTS, "cpu", weights_only=True))
        model.to(device).eval()
        for batch in batches[ranks.RANK :: ranks.WORLD_SIZE]:
            pairs = [examples[index] for index in batch]
            with torch.autocast(device.type, torch.bfloat16, enabled=job.spec["precision"] == "bf16"):
                outputs = greedy(model, [pair.inputs for pair in pairs], settings.max_length, tokenizer.vocabulary.size)
                found = likelihoods(model, pairs)
            for index, output, likelihood in zip(batch, outputs, found, strict=True):
                mine[int(inputs.rows[index])] = {"prediction": tokenizer.decode(output), **likelihood._asdict()}
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            fewer = max(1, settings.batch_size // 2)
            raise StepError(f"out of memory while predicting. Try --set evaluate.batch_size={fewer}") from error
        raise
    by_row = {row: found for part in ranks.gathered(mine) for row, found in part.items()}
    if not all(math.isfinite(found["nll"]) for found in by_row.values()):
        return {"diverged": "the model's output is not finite. Try a lower learning rate."}
    if ranks.RANK == 0:
        _write(job, by_row)
    return {
        "examples": len(by_row),
        "cut_inputs": int((inputs.lengths() > job.spec["input_length"]).sum()),
        "long_references": int((targets.lengths() - 1 > settings.max_length).sum()),
    }


def _write(job: Job, by_row: dict[int, dict[str, Any]]) -> None:
    with (job.input("examples") / TEXTS).open() as texts, (job.folder / PREDICTIONS).open("w") as file:
        for row, line in enumerate(texts):
            if row in by_row:
                text = json.loads(line)
                file.write(json.dumps(text | by_row[row] | {"bytes": len(text["references"][0].encode())}) + "\n")
