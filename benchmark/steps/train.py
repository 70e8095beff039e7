"""The one training step, for pre-training and fine-tuning alike. `training/` has its parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

from benchmark.canonical import INLINE, UNHASHED, Frozen, canonical, digest, stored_as
from benchmark.errors import Interrupted, OutOfMemory
from benchmark.metrics.task_scores import Scoring
from benchmark.settings.sections import Budget
from benchmark.steps import ranks
from benchmark.steps.footprint import ExampleLength
from benchmark.steps.model import Answers, Length, WeightsResult, WindowSpec, or_measured
from benchmark.steps.prepare.examples import typical_lengths
from benchmark.steps.prepare.lengths import auto_lengths
from benchmark.steps.step import Job, Spec, Step, series
from benchmark.steps.training.reuse import SHARED_STATE, shared_steps
from benchmark.steps.training.workload import CostSpec
from benchmark.workspace import WEIGHTS, Workspace
from lightning_modules.config.optimizer import OptimizerConfig
from lightning_modules.heads import Head
from lightning_modules.vocabulary import Rows

StageName = Literal["pretrain", "finetune"]


class Check(TypedDict):
    """A checkpoint that was tried."""

    step: int
    merits: list[float | None]
    """Each task's selection score, or None if it is not finite."""


class TrainResult(WeightsResult):
    steps: int
    budget_steps: int = 0
    tokens: int
    flops: float
    flops_counted: bool | None = None
    """By torch's counter, for a plugin's model. Without this, such a model's stored `flops` are not its own."""
    trained_parameters: int | None = None
    examples: Sequence[int] = ()
    """Of each source, the corpora first."""
    rates: Sequence[float] = ()
    examples_per_step: int = 0
    cut_inputs: Sequence[int] | None = None
    """For each task, how many are too long."""
    cut_targets: Sequence[int] = ()
    checks: Sequence[Check] | None = None
    loss: float | None = None
    is_checked: bool | None = None
    """Its pre-training was measured, as far as the corpus left text for it."""
    held_out_nll: float | None = None
    input_gain: float | None = None
    gain_on_trained_text: float | None = None
    mask: Mapping[str, list[str]] | None = None
    seconds: float = 0.0
    bookkeeping_seconds: float | None = None
    resumed_from: int = 0
    reused_steps: int | None = None
    """The first steps, which a shorter run trained."""
    shared_step: int | None = None
    """After which it kept its state for longer runs."""
    devices: int = 1
    micro_batch: int | None = None
    threads: int = 1
    compiled: bool | None = None
    memory_settings: Mapping[str, int | None] | None = None
    hardware: str | None = None
    processor: str | None = None
    torch: str | None = None
    versions: Mapping[str, str] | None = None


class MetricsSpec(Answers):
    scoring: Scoring
    max_length: Length


class ValidationSpec(Frozen):
    """How one task scores a checkpoint: by its `metrics`, or without them by nll."""

    sets: int
    rule: str | None
    head: Head | None = None
    window: WindowSpec | None = None
    metrics: MetricsSpec | None = field(default=None, metadata=INLINE)


class SelectionSpec(Frozen):
    by: str
    checks: int | None = None
    every: int | None = None
    limit: int | None
    patience: int | None
    start: bool = False
    validations: tuple[ValidationSpec, ...] = field(metadata=stored_as("judges"))
    """One for each task."""


class TrainSpec(CostSpec, Spec[TrainResult]):
    action, result_type, phase = "train", TrainResult, "train"
    heavy_module = "benchmark.steps.training.fitting"

    stage: StageName
    optimizer: OptimizerConfig
    precision: str
    method: str = "full"
    selection: SelectionSpec | None = None
    micro_batch: int | None = field(default=None, metadata=UNHASHED)
    checkpoint_seconds: float = field(default=300.0, metadata=UNHASHED)
    checkpoint_activations: bool = field(default=False, metadata=UNHASHED)
    compile: bool = field(default=False, metadata=UNHASHED)
    check_batch_size: int = field(default=64, metadata=UNHASHED)
    matched_rows: Rows | None = field(default=None, metadata=UNHASHED)
    """Of the baseline's embedding, until its tokenizer is made."""
    credits: Sequence[str] = field(default=(), metadata=UNHASHED)
    shorter: Sequence[str] | None = field(default=None, metadata=UNHASHED)
    """The scheduler sets it where runs differ only in their budget: the ids of those with a smaller one."""

    @cached_property
    def apart_from_budget(self) -> str | None:
        """Equal for runs that take the same first steps. None if the budget's size shapes every step."""
        corpus, unfreezes = self.corpus, self.method == "gradual_unfreezing"
        if self.selection or self.sampling or unfreezes or (corpus and (corpus.repeats or corpus.length_warmup)):
            return None
        if not (isinstance(self.budget, Budget) and shared_steps(self.optimizer, 1)):
            return None
        return digest([self.budget.amount[0], replace(self, budget=Budget(steps=1)).digest])

    def run(self, job: Job) -> TrainResult:
        import torch

        from benchmark.steps.devices import claim_device, is_out_of_memory
        from benchmark.steps.training import fitting, record
        from benchmark.steps.training.checkpoints import CheckpointCallback, last_point_before
        from benchmark.steps.training.data import PretrainingCheck, TrackedText, training_data
        from benchmark.steps.training.selection import Selector
        from lightning_modules.data.data_module import Seq2SeqData
        from lightning_modules.finetuning.methods import merged_weights
        from lightning_modules.module import Seq2SeqModule

        device, seed = claim_device(job), job.seed or 0
        tokenizer, data = self.tokenizer(job.input("tokenizer")), training_data(job, self)
        steps, workload = data.steps, data.workload
        selector = Selector(job, tokenizer, steps) if self.selection else None
        accumulation, micro_batch = fitting.accumulation(job, self.micro_batch)
        placement: dict[str, Any] = {
            "devices": ranks.WORLD_SIZE,
            "micro_batch": micro_batch,
            "threads": job.threads,
            "hardware": torch.cuda.get_device_name(device) if job.on_gpu else "cpu",
            "torch": str(torch.__version__),
            **record.surroundings(),
        }
        shared = shared_steps(self.optimizer, steps)
        alike = placement | {"compiled": self.compile and job.on_gpu}
        shorter = self._state_to_reuse(job.workspace, min(shared, last_point_before(steps)), alike)
        shared_step = None if self.shorter is None else shared
        try:
            tracked = [TrackedText(each, self.corpus.text_window()) for each in job.series("tracked") if self.corpus]
            check = PretrainingCheck(data, seed, micro_batch, tracked) if data.held_out else None
            callback = CheckpointCallback(
                job.folder, steps, self.checkpoint_seconds, self.optimizer, selector, check, shorter, shared_step
            )
            module = Seq2SeqModule(
                self.model,
                tokenizer.vocabulary.size,
                self.optimizer,
                steps=steps,
                seed=seed,
                method=self.method,
                adapter_size=self.adapter_size,
                source_vocabulary_size=tokenizer.source_size,
                scheduled_sampling=self.sampling,
                heads=list(dict.fromkeys(task.head for task in self.tasks if task.head)),
                checkpoint_activations=self.checkpoint_activations,
                compiled_shapes=("dynamic" if self.tasks else "static") if self.compile else None,
                **(canonical(self.lora) if self.lora else {}),
            )
            if callback.first_step:
                callback.restore_weights(module.model)
            elif "start" in job.inputs:
                module.start_from(torch.load(job.input("start") / WEIGHTS, "cpu", weights_only=True))
            batches = Seq2SeqData(
                data.sources,
                workload.examples_per_step,
                weights=workload.rates,
                seed=seed,
                first_step=callback.first_step,
            )
            fitting.fit(
                module,
                batches,
                [callback],
                steps=steps - callback.first_step,
                accumulation=accumulation,
                on_gpu=job.on_gpu,
                precision=self.precision,
                folder=job.folder,
            )
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                examples = "one example" if micro_batch == 1 else f"{micro_batch} examples"
                raise OutOfMemory(f"ran out of memory with {examples} at a time.") from error
            raise
        if callback.interrupted:
            raise Interrupted
        result = TrainResult(
            examples=[len(source) for source in data.sources],
            rates=workload.rates,
            examples_per_step=workload.examples_per_step,
            cut_inputs=data.cut_inputs,
            cut_targets=data.cut_targets,
            steps=callback.step,
            budget_steps=steps,
            tokens=round(callback.step * workload.tokens_per_step),
            flops=callback.step * workload.flops_per_step,
            flops_counted=True if self.model.plugin else None,
            parameters=sum(each.numel() for name, each in module.named_parameters() if ".lora_" not in name),
            trained_parameters=sum(each.numel() for each in module.parameters() if each.requires_grad),
            seconds=round(callback.seconds, 3),
            bookkeeping_seconds=round(callback.bookkeeping_seconds, 3),
            resumed_from=callback.first_step,
            reused_steps=callback.reused_steps or None,
            shared_step=shared if (job.folder / SHARED_STATE).exists() else None,
            compiled=module.compiled_shapes is not None,
            memory_settings={"micro_batch": self.micro_batch, "checkpoint_activations": self.checkpoint_activations},
            **placement,
            mask=record.drawn_mask(module.model),
        )
        if cause := record.divergence(module, callback, tokenizer.vocabulary):
            return replace(result, diverged=f"{cause}. Try a lower {self.stage}.optimizer.lr.")
        if selector:
            chosen, by_task = selector.finish()
            result = replace(result, chosen=chosen, chosen_by_task=by_task, checks=selector.checks)
        elif ranks.RANK == 0:
            with (job.folder / WEIGHTS).open("wb") as file:
                torch.save(merged_weights(module.model), file)
        last = callback.curve[-1]
        return replace(
            result,
            loss=last["loss"],
            held_out_nll=last.get("held_out_nll"),
            input_gain=last.get("input_gain"),
            gain_on_trained_text=last.get("gain_on_trained_text"),
            is_checked=True if check else None,
        )

    def _state_to_reuse(self, workspace: Workspace, last_step: int, placement: Mapping[str, Any]) -> Path | None:
        """The latest that is whole, and was computed as this run would compute it."""
        found = []
        for step_id in filter(workspace.has_files, self.shorter or ()):
            result = TrainResult.from_json(workspace.result(step_id) or {})
            is_alike = all(getattr(result, key) == own for key, own in placement.items())
            if is_alike and result.shared_step and result.shared_step <= last_step:
                found.append((result.shared_step, step_id))
        whole = (step_id for _, step_id in sorted(found, reverse=True) if workspace.verify(step_id))
        return next((workspace.step(step_id) / SHARED_STATE for step_id in whole), None)

    def resolved(self, inputs: Mapping[str, Step], workspace: Workspace) -> Self:
        spec = self.with_lengths(inputs, workspace)
        if not (self.selection and (found := auto_lengths(inputs, workspace))):
            return spec
        validations = list(self.selection.validations)
        for place, (each, own) in enumerate(zip(validations, found, strict=True)):
            if each.metrics:
                longest = or_measured(each.metrics.max_length, own.target_length)
                validations[place] = replace(each, metrics=replace(each.metrics, max_length=longest))
        return replace(spec, selection=replace(self.selection, validations=tuple(validations)))

    def example_lengths(self, inputs: Mapping[str, Step], workspace: Workspace) -> Iterator[ExampleLength]:
        if (corpus := self.corpus) and corpus.objective.plugin:  # only a worker may fail in a user's code
            yield ExampleLength.full(corpus.input_length, corpus.input_length)
        elif corpus:
            longest = corpus.longest()
            yield ExampleLength.full(longest.pair - longest.target, longest.target)
        for task, examples in zip(self.tasks, series(inputs, "examples"), strict=True):
            # With `packed`, the batch counts rows of full length.
            (input, longest_input), targets = typical_lengths(
                None if task.packed else examples, workspace, int(task.input_length), int(task.target_length)
            )
            target, longest_target = (1, 1) if task.head else targets
            yield ExampleLength(input + target, target, longest_input + longest_target, longest_target)
