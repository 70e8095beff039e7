"""Times `report` on a workspace of 50 arms, 10 seeds and 10 tasks of 5,000 examples.

python scripts/large_report.py

The data is prepared, but nothing is trained. One file of random predictions for each arm goes through the real score
step, and is linked into the steps of all its seeds and tasks. The figures that the report compares get their own noise.
"""

import csv
import json
import os
import random
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.canonical import canonical
from benchmark.launchers.launcher import job_for
from benchmark.steps.step import Step, lineage
from benchmark.sweep.sweep import open_sweep
from benchmark.workspace import PREDICTIONS, PROGRESS, Workspace

ARMS, SEEDS, TASKS, EXAMPLES = 50, 10, 10, 5000
LABELS = ["no", "yes"]
TEXT = "a sentence of about the length that a classification task has, with a few more words after it"
TRAINED: dict[str, object] = {"parameters": 10**6, "flops": 1e12, "tokens": 10**6, "steps": 200, "budget_steps": 200}
TRAINED |= {"cut_inputs": [0], "cut_targets": [0]}
PREDICTED = {"examples": EXAMPLES, "cut_inputs": 0, "long_references": 0, "changed_references": 0}


def write_experiment(folder: Path) -> Path:
    (folder / "rows.csv").write_text("text,label\na,no\nb,yes\n")
    (folder / "scored.csv").write_text("text,label\n" + "".join(f"{n},{LABELS[n % 2]}\n" for n in range(EXAMPLES)))
    task = {"train": "rows.csv", "validation": "scored.csv", "target": "{label}", "labels": LABELS}
    tasks = [task | {"name": f"task_{n}", "input": f"{n}: {{text}}", "metrics": ["accuracy"]} for n in range(TASKS)]
    settings = {"pretrain": None, "tokenizer.kind": "bytes", "precision": "fp32", "tasks": tasks}
    arms = {f"arm_{n}": {"model.d_ff": 64 + n} for n in range(ARMS)}
    path = folder / "large.yaml"
    path.write_text(json.dumps({"seeds": SEEDS, "settings": settings, "arms": arms}))
    return path


def predictions(rng: random.Random) -> str:
    counts = {"nll": 1.0, "tokens": 2, "bytes": 3}
    rows = (
        {"id": n, "input": TEXT, "references": [LABELS[n % 2]], "prediction": LABELS[(n + (rng.random() < 0.2)) % 2]}
        for n in range(EXAMPLES)
    )
    return "".join(json.dumps(row | counts) + "\n" for row in rows)


def finish(workspace: Workspace, step: Step, result: dict, *files: Path) -> None:
    (folder := workspace.partial(step.id)).mkdir(parents=True, exist_ok=True)
    for file in files:
        os.link(file, folder / file.name)
    workspace.complete(step.id, result, {"action": step.spec.action, "seed": step.seed, **canonical(step.spec)})


def command(folder: Path | str, *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "benchmark", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def fill(folder: Path) -> None:
    path = write_experiment(folder)
    command(folder, "run", path.name, "--until", "prepare")
    sweep, rng = open_sweep(path, workspace=folder / "runs"), random.Random(0)
    workspace, curve = sweep.workspace, folder / PROGRESS
    curve.write_text("".join(json.dumps({"step": step, "loss": 9 / step}) + "\n" for step in range(1, 201)))
    for name, plan in sweep.plans.items():
        (own := folder / name).mkdir()
        (own / PREDICTIONS).write_text(predictions(rng))
        steps = list(lineage(step for run in plan.runs for step in run.scores.values()))
        for step in steps:
            if step.phase == "train":
                finish(workspace, step, TRAINED, curve)
            elif step.phase == "predict":
                finish(workspace, step, PREDICTED, own / PREDICTIONS)
        job = job_for(steps[-1], workspace, 1, on_gpu=False)
        job.folder.mkdir(parents=True)
        result = job.spec.run(job).to_json()
        job.folder.rename(scored := own / "scored")
        for step in (step for step in steps if step.phase == "score"):
            scores = {metric: value + rng.gauss(0, 0.5) for metric, value in result["scores"].items()}
            finish(workspace, step, result | {"scores": scores}, *scored.iterdir())


def main() -> None:
    with TemporaryDirectory() as name:
        fill(Path(name))
        # A process that was forked from this one would inherit its peak memory.
        measure = f"import runpy; runpy.run_path({__file__!r})['report']({name!r})"
        subprocess.run([sys.executable, "-c", measure], check=True)


def report(folder: str) -> None:
    start = time.monotonic()
    command(folder, "report", "large.yaml")
    seconds, memory = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    with next(Path(folder).glob("reports/large/*/comparisons.csv")).open(newline="") as file:
        paired = sum(bool(row["example_error"]) for row in csv.DictReader(file))
    print(f"{paired} of {(ARMS - 1) * TASKS} comparisons are paired over examples")
    print(f"{seconds:.1f} s (target 60), {memory:.2f} GB (target 2)")


if __name__ == "__main__":
    main()
