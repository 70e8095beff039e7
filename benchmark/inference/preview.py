"""What each arm will be trained and scored on, read from its prepared data."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmark.data.tokenizers.base import Tokenizer
from benchmark.data.tokenizers.chat import ChatTokenizer
from benchmark.launchers.launcher import job_for
from benchmark.planning.runs import Run
from benchmark.steps.predict import PredictSpec
from benchmark.steps.prepare.examples import ExamplesResult
from benchmark.steps.sampling import ScoredExamples
from benchmark.steps.step import Step, series
from benchmark.steps.train import TrainSpec
from benchmark.steps.training.data import training_data
from benchmark.sweep.sweep import Sweep
from benchmark.tasks.kinds import kind_of
from lightning_modules.data.sources import Corpus, Examples
from lightning_modules.objectives.objective import Pair
from lightning_modules.vocabulary import PAD, UNKNOWN, Tokens

_MEASURED = 2000


def preview_of(sweep: Sweep, run: Run, samples: int) -> list[dict[str, Any]]:
    """One entry for each corpus, training set and scored set."""
    steps = {step.id: step for step in run.training().values() if (step.seed or 0) == run.seed}
    parts = [part for step in steps.values() for part in _trained(sweep, step, samples)]
    parts += [part for task in run.scores for part in _scored(sweep, run.predictions(task), samples)]
    return [json.loads(text) for text in dict.fromkeys(map(json.dumps, parts))]


def _trained(sweep: Sweep, step: Step[TrainSpec], samples: int) -> Iterator[dict[str, Any]]:
    job = job_for(step, sweep.workspace, 1, on_gpu=False)
    spec, tokenizer = job.spec, job.spec.tokenizer(job.input("tokenizer"))
    data, prepared = training_data(job, spec), [*series(step.inputs, "corpus"), *series(step.inputs, "examples")]
    for source, rate, origin in zip(data.sources, data.workload.rates, prepared, strict=True):
        yield _part(spec.stage, origin, source, tokenizer, samples) | {"share": rate} | _shortened(sweep, origin)


def _scored(sweep: Sweep, step: Step[PredictSpec], samples: int) -> Iterator[dict[str, Any]]:
    job = job_for(step, sweep.workspace, 1, on_gpu=False)
    spec, tokenizer = job.spec, job.spec.tokenizer(job.input("tokenizer"))
    for way, origin in zip(spec.sets, series(step.inputs, "examples"), strict=True):
        scored = ScoredExamples(sweep.workspace.step(origin.id), spec.evaluate.limit)
        lengths = int(spec.input_length), None if way.rolling else int(spec.evaluate.max_length) + 1
        source = Examples(scored.inputs, scored.targets, *lengths, way.head)
        part = _part("evaluate", origin, source, tokenizer, samples)
        yield part | {"data": f"{part['data']} {way.name}".strip()} | _shortened(sweep, origin)


def _shortened(sweep: Sweep, origin: Step) -> dict[str, float]:
    """The share of conversations that lost turns, if any did."""
    result = origin.result(sweep.workspace)
    if isinstance(result, ExamplesResult) and result.shortened:
        return {"shortened": result.shortened / result.examples}
    return {}


def _part(stage: str, origin: Step, source: Corpus | Examples, tokenizer: Tokenizer, samples: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    rows = rng.choice(len(source), min(len(source), _MEASURED), replace=False).tolist()
    pairs = [pair for row in rows for pair in source.pairs(row, rng)]
    inputs, targets = _side([pair.inputs for pair in pairs]), _side([pair.targets for pair in pairs])
    head, reader = source.head if isinstance(source, Examples) else None, tokenizer.source or tokenizer
    if isinstance(source, Examples):
        inputs["truncated"] = _share_cut(source.inputs, source.input_length)
        targets["truncated"] = _share_cut(source.targets, source.target_length)

    def shown(pair: Pair) -> tuple[str, str]:
        if isinstance(tokenizer, ChatTokenizer) and len(pair.inputs):
            return tokenizer.as_read(*pair)
        target = kind_of(head).shown(head, pair, partial(_text, reader)) if head else _text(tokenizer, pair.targets)
        return _text(reader, pair.inputs), target

    return {
        "stage": stage,
        "data": origin.recipe.label.removeprefix("tokenize "),
        "examples": len(source),
        "inputs": inputs,
        "targets": None if head else targets,
        "samples": [dict(zip(("input", "target"), shown(pair), strict=True)) for pair in pairs[:samples]],
    }


def _side(sequences: Sequence[Tokens]) -> dict[str, float]:
    """Lengths count the end token, as the settings do."""
    lengths, tokens = np.array([len(each) + 1 for each in sequences]), np.concatenate(sequences)
    unknown = float(((tokens == UNKNOWN) | (tokens < 0)).sum() / max(1, len(tokens)))
    return {"mean_length": float(lengths.mean()), "longest": int(lengths.max()), "truncated": 0.0, "unknown": unknown}


def _share_cut(sequences: Any, length: int | None) -> float:
    return float((sequences.lengths() > length).mean()) if length else 0.0


def _text(tokenizer: Tokenizer, tokens: Tokens) -> str:
    """With the unknown tokens, padding and sentinels that decoding may leave out."""
    vocabulary, tokens = tokenizer.vocabulary, np.where(tokens < 0, UNKNOWN, tokens)
    is_special = np.isin(tokens, (PAD, UNKNOWN)) | (tokens >= vocabulary.size - vocabulary.sentinels)
    runs = np.split(np.arange(len(tokens)), np.flatnonzero(np.diff(is_special)) + 1) if len(tokens) else []
    return " ".join(
        " ".join(tokenizer.pieces(tokens[run])) if is_special[run[0]] else tokenizer.decode(tokens[run].tolist())
        for run in runs
    )
