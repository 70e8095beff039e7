"""What goes on around the training steps: the loss curve, checkpoints, and stopping on a signal."""

import json
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from benchmark.atomic import replacing
from benchmark.errors import CheckpointError
from benchmark.integrity.damage import Damage, damage_in_torch_file
from benchmark.processes import is_stop_requested
from benchmark.steps import ranks
from benchmark.steps.devices import is_out_of_memory
from benchmark.steps.training.reuse import SHARED_STATE
from benchmark.workspace import CHECKPOINT, PROGRESS, write_heartbeat
from lightning_modules.architectures.architecture import Architecture
from lightning_modules.config.optimizer import OptimizerConfig
from lightning_modules.finetuning.methods import load_weights

if TYPE_CHECKING:
    from benchmark.steps.training.data import PretrainingCheck
    from benchmark.steps.training.selection import Selector

CURVE_POINTS = 200
BEAT_SECONDS = 0.5


def last_point_before(steps: int) -> int:
    """A run that goes on from no later step ends with the same mean loss as one from the start."""
    return steps - 1 - (steps - 1) % math.ceil(steps / CURVE_POINTS)


class CheckpointCallback(Callback):
    """Every rank makes the same decisions at the same step.

    It takes up the checkpoint in `folder`, or else the state of a `shorter` run. It keeps its own after `shared_step`.
    """

    def __init__(
        self,
        folder: Path,
        steps: int,
        checkpoint_seconds: float,
        optimizer: OptimizerConfig,
        selector: "Selector | None",
        check: "PretrainingCheck | None" = None,
        shorter: Path | None = None,
        shared_step: int | None = None,
    ) -> None:
        self._folder, self._steps, self._checkpoint_seconds = folder, steps, checkpoint_seconds
        self._optimizer, self._selector, self._check = optimizer, selector, check
        self._point_steps, self._checking_seconds = math.ceil(steps / CURVE_POINTS), 0.0
        start = folder / CHECKPOINT if (folder / CHECKPOINT).exists() else shorter
        self._saved, self._shared_step = _load_checkpoint(start) if start else {}, shared_step
        self.first_step = self.step = int(self._saved.get("step", 0))
        self.reused_steps: int = self.step if start == shorter else self._saved.get("reused_steps", 0)
        self.curve: list[dict[str, float]] = self._saved.get("curve", [])
        self._written_points = len(self.curve)
        self._loss_sum: Tensor | float = self._saved.get("loss_sum", 0.0) if ranks.RANK == 0 else 0.0
        self._saved_at = self._beat_at = time.monotonic()
        self._started = self._saved_at - self._saved.get("seconds", 0.0)
        self.interrupted = False
        self.bookkeeping_seconds = 0.0
        """Spent on checkpoints, the curve and the heartbeat, since this process took the step up."""
        if selector:
            selector.checks = self._saved.get("checks", [])
            selector.require_candidates()
            selector.was_saved()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def restore_weights(self, model: Architecture) -> None:
        load_weights(model, self._saved.pop("model"))

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Lightning's handler hangs when only one rank gets the signal, and has no switch.
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.first_step:
            trainer.optimizers[0].load_state_dict(self._saved.pop("optimizer"))
        elif self._selector and self._selector.is_due(0):
            self._selector.check(cast(Architecture, pl_module.model), 0)
        if ranks.RANK == 0:
            with replacing(self._folder / PROGRESS) as file:
                file.write("".join(json.dumps(point) + "\n" for point in self.curve).encode())

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        self._loss_sum = self._loss_sum + outputs["nll"].double()
        if self.step == self.first_step + trainer.global_step:  # still accumulating
            return
        began, validated_before = time.monotonic(), self._validation_seconds
        self._after_step(trainer, pl_module)
        self.bookkeeping_seconds += time.monotonic() - began - (self._validation_seconds - validated_before)

    @property
    def _validation_seconds(self) -> float:
        return self._checking_seconds + (self._selector.validation_seconds if self._selector else 0.0)

    def _after_step(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.step += 1
        is_last = self.step == self._steps
        if self._selector and self._selector.is_due(self.step):
            self._selector.check(cast(Architecture, pl_module.model), self.step)
            is_last |= self._selector.has_lost_patience
        if is_last or self.step == 1 or self.step % self._point_steps == 0:
            self._add_point()
            self._check_pretraining(cast(Architecture, pl_module.model))
        if self.step == self._shared_step and math.isfinite(self.curve[-1]["loss"]):
            self._save_shared_state(trainer, pl_module)
        if is_last or not math.isfinite(self.curve[-1]["loss"]):
            self._write_points()
            trainer.should_stop = True
            return
        now = time.monotonic()
        signalled, due = ranks.summed(is_stop_requested(), now - self._saved_at >= self._checkpoint_seconds)
        if signalled or due:
            self._save(trainer, pl_module)
        self.interrupted = trainer.should_stop = bool(signalled)
        if signalled or due or self.step == 1 or now - self._beat_at >= BEAT_SECONDS:
            self._write_points()
        if ranks.RANK == 0 and now - self._beat_at >= BEAT_SECONDS:
            self._beat_at = now
            write_heartbeat(self._folder, self.step, self._steps)

    def _add_point(self) -> None:
        self.curve.append(self._point())
        self._loss_sum = 0.0

    def _point(self) -> dict[str, float]:
        """The mean loss since the last point. Only here does the CPU wait for a GPU."""
        since = self.step - (self.curve[-1]["step"] if self.curve else 0)
        (loss_sum,) = ranks.summed(float(self._loss_sum))
        rate = self._optimizer.lr * self._optimizer.rate_factor(self.step, self._steps)
        return {"step": self.step, "loss": loss_sum / since, "lr": rate, "seconds": round(self.seconds, 3)}

    def _check_pretraining(self, model: Architecture) -> None:
        """At the first point of the curve that reaches a check. The curve's times stay those of training."""
        before = self.curve[-2]["step"] if len(self.curve) > 1 else 0
        if self._check and self.step * self._check.checks // self._steps > before * self._check.checks // self._steps:
            began = time.monotonic()
            self.curve[-1] |= self._check.figures(model)
            self._checking_seconds += (spent := time.monotonic() - began)
            self._started += spent

    def _write_points(self) -> None:
        if ranks.RANK == 0 and (new := self.curve[self._written_points :]):
            with (self._folder / PROGRESS).open("a") as file:
                file.writelines(json.dumps(point) + "\n" for point in new)
            self._written_points = len(self.curve)

    def _save(self, trainer: Trainer, pl_module: LightningModule) -> None:
        (loss_sum,) = ranks.summed(float(self._loss_sum))
        self._write(CHECKPOINT, trainer, pl_module, self.curve, loss_sum)
        if self._selector:
            self._selector.was_saved()
        # Waiting for the write keeps the other ranks from leaving, which would make torchrun end this one.
        ranks.summed(0)
        self._saved_at = time.monotonic()

    def _save_shared_state(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Its curve ends at this step, since a longer run puts its points elsewhere."""
        curve = self.curve if self.curve[-1]["step"] == self.step else [*self.curve, self._point()]
        self._write(SHARED_STATE, trainer, pl_module, curve, 0.0)
        ranks.summed(0)

    def _write(
        self, name: str, trainer: Trainer, pl_module: LightningModule, curve: list[dict[str, float]], loss_sum: float
    ) -> None:
        if ranks.RANK == 0:
            state = {
                "step": self.step,
                "model": pl_module.get_submodule("model").state_dict(),
                "optimizer": trainer.optimizers[0].state_dict(),
                "curve": curve,
                "checks": self._selector.checks if self._selector else [],
                "loss_sum": loss_sum,
                "seconds": self.seconds,
                "reused_steps": self.reused_steps,
            }
            with replacing(self._folder / name) as file:
                torch.save(state, file)


def _load_checkpoint(path: Path) -> dict[str, Any]:
    if damage := damage_in_torch_file(path):
        raise CheckpointError(damage)
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise CheckpointError(Damage(path, "torch cannot load it")) from error
