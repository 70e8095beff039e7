"""Predictions to scores."""

import json
from typing import Any

from benchmark.metrics.scoring import score_task
from benchmark.steps.job import Job
from benchmark.workspace import PREDICTIONS


def score_predictions(job: Job) -> dict[str, Any]:
    with (job.input("predictions") / PREDICTIONS).open() as file:
        predictions = [json.loads(line) for line in file]
    return {"scores": score_task(job.spec, predictions)}
