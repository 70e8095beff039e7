"""The cases that train or decode. The two sides take turns."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, T5ForConditionalGeneration

from benchmark.errors import first_line
from benchmark.speed import baseline, ours
from benchmark.speed.figures import COURSE_LSTM, Figure, Round, Size, Stage, Unavailable
from benchmark.speed.sides import Side
from benchmark.speed.stock_t5 import stock_model
from benchmark.speed.work import TASKS, Decoding, Training, Work, task_texts, write_corpus, write_sequences, write_task
from benchmark.steps.devices import is_out_of_memory
from lightning_modules.huggingface.conversion import t5_name
from lightning_modules.kernels.linear import linear

GPU_STEPS_FACTOR = 10
NEEDS_MEMORY = "needs more memory"
STEPS_BEFORE_DECODING = 600
DECODED = {"trained": 512, "released": 64}


class Cases:
    def __init__(self, folder: Path, data_dir: Path | None, rounds: int, ours: Side, baseline: Side) -> None:
        self._folder, self._data_dir, self._rounds = folder, data_dir, rounds
        self._ours, self._baseline = ours, baseline
        self.matmul_rate = cache(
            lambda threads: ours.run(partial(_measure_matmul, threads, self.on_gpu, self.precision))
        )
        self.on_gpu = torch.cuda.is_available()
        self.precision = "bf16" if self.on_gpu and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
        self._task, self._decoder = cache(self._write_task), cache(self._make_decoder)

    def pretrain(self, size: Size) -> Iterator[Figure]:
        assert size.pretrain
        write_corpus(folder := self._new_folder(size, "corpus"), size.vocabulary_size)
        yield from self._training(Figure("pretrain", size.name), size, size.pretrain, lambda: folder)

    def finetune(self, size: Size) -> Iterator[Figure]:
        for task in TASKS:
            figure = Figure("finetune", size.name, task)
            yield from self._training(figure, size, size.finetune, partial(self._task, size, task))

    def lstm(self) -> Iterator[Figure]:
        size, figure = COURSE_LSTM, Figure("lstm", COURSE_LSTM.name, "Multi30k")
        yield from self._training(figure, size, size.finetune, partial(self._task, size, "Multi30k"))

    def generate(self, size: Size) -> Iterator[Figure]:
        for variant, beams in {"greedy": 1, "beam 4": 4}.items():
            figure = Figure("generate", size.name, variant)
            try:
                folder, weights = self._decoder(size)
            except Unavailable as reason:
                yield replace(figure, skipped=str(reason))
                continue
            examples = DECODED["released" if size.pretrained_model and not self.on_gpu else "trained"]
            work = Decoding(**vars(self._work(size, folder)), weights=weights, beams=beams, examples=examples)
            figure = self._compared(figure, partial(ours.decode, work), partial(baseline.decode, work), work)
            if figure.skipped:
                yield figure
                continue
            same = [
                mine == other for mine, other in zip(figure.ours[0].outputs, figure.baseline[0].outputs, strict=True)
            ]
            yield replace(figure, details=figure.details | {"examples": len(same), "same_outputs": sum(same)})

    def _training(self, figure: Figure, size: Size, stage: Stage, prepared: Callable[[], Path]) -> Iterator[Figure]:
        try:
            folder = prepared()
        except Unavailable as reason:
            yield replace(figure, skipped=str(reason))
            return
        timed = stage.steps * (GPU_STEPS_FACTOR if self.on_gpu else 1)
        untimed = max(1, timed // 2)
        work = Training(**vars(self._work(size, folder)), stage=stage, untimed_steps=untimed, steps=untimed + timed)
        parts = 1 if self.on_gpu else stage.parts
        for compiled in (False, True) if self.on_gpu and not size.model.family.is_recurrent else (False,):
            named = replace(figure, variant=f"{figure.variant}, compiled".lstrip(", ")) if compiled else figure
            while True:
                each = replace(work, compiled=compiled, stage=replace(stage, parts=parts))
                found = self._compared(named, partial(ours.train, each), partial(baseline.train, each), each)
                if parts >= stage.parts or not (found.skipped or "").startswith(NEEDS_MEMORY):
                    break
                parts *= 2
            yield replace(found, details=found.details | {"parts": parts})

    def _compared(self, figure: Figure, mine: Callable[[], Round], other: Callable[[], Round], work: Work) -> Figure:
        try:
            rounds = [(self._ours.run(mine), self._baseline.run(other)) for _ in range(self._rounds)]
        except Unavailable as reason:
            return replace(figure, skipped=str(reason))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            return replace(figure, skipped=f"{NEEDS_MEMORY}: {first_line(error)}")
        return replace(
            figure,
            unit="tokens/s",
            ours=[both[0] for both in rounds],
            baseline=[both[1] for both in rounds],
            machine_flops_per_second=self.matmul_rate(work.threads),
            details={"threads": work.threads, "precision": work.precision},
        )

    def _work(self, size: Size, folder: Path) -> Work:
        return Work(size, folder, min(size.threads, torch.get_num_threads()), self.on_gpu, self.precision)

    def _new_folder(self, size: Size, name: str) -> Path:
        (folder := self._folder / size.name / name).mkdir(parents=True, exist_ok=True)
        return folder

    def _write_task(self, size: Size, task: str) -> Path:
        write_task(folder := self._new_folder(size, task), task, size.vocabulary_size, self._data_dir)
        return folder

    def _make_decoder(self, size: Size) -> tuple[Path, str]:
        """Where the prompts and the weights are. Random weights would never end an output."""
        if not size.pretrained_model:
            work = self._work(size, self._task(size, "Multi30k"))
            training = Training(**vars(work), stage=size.finetune, untimed_steps=1, steps=STEPS_BEFORE_DECODING)
            return work.folder, self._ours.run(partial(_trained_t5, training))
        texts, folder = task_texts("Multi30k", "validation", self._data_dir), self._new_folder(size, "released")
        try:
            tokenizer = AutoTokenizer.from_pretrained(size.pretrained_model)
            T5ForConditionalGeneration.from_pretrained(size.pretrained_model)
        except OSError as error:
            raise Unavailable(f"needs {size.pretrained_model}: {first_line(error)}") from None
        write_sequences(folder, "prompts", (tokenizer.encode(text, add_special_tokens=False) for text, _ in texts))
        return folder, size.pretrained_model


def _measure_matmul(threads: int, on_gpu: bool, precision: str) -> float:
    torch.set_num_threads(threads)
    side, rates = 8192 if on_gpu else 1024, []
    matrix = torch.randn(side, side, device="cuda" if on_gpu else "cpu")
    matrix = matrix.bfloat16() if precision == "bf16" else matrix
    means: list[Any] = [linear, torch.mm]
    for multiply in means * 10:
        began = time.perf_counter()
        float(multiply(matrix, matrix)[0, 0])
        rates.append(2 * side**3 / (time.perf_counter() - began))
    return max(rates)


def _trained_t5(work: Training) -> str:
    weights = ours.trained(work)[1].model.state_dict()
    t5: Any = stock_model(work.size.model, work.size.vocabulary_size)
    t5.load_state_dict({t5_name(name, is_gated=False): each for name, each in weights.items()}, strict=False)
    t5.save_pretrained(work.folder / "t5")
    return str(work.folder / "t5")
