"""An arm's model as its steps describe it, and its size, without building it.

The caches are for large grids, whose arms mostly share their model.
"""

from functools import lru_cache
from typing import Any

from benchmark.experiment.arms import Arm
from benchmark.experiment.footprint import Footprint
from benchmark.experiment.settings import Settings, TokenizerSettings
from benchmark.experiment.step import Needs, changed_fields
from lightning_modules.architectures.config import ModelConfig
from lightning_modules.vocabulary import FIRST_PIECE, SENTINELS, Rows

_footprint = lru_cache(Footprint.of)


@lru_cache
def sentinels(arm: Arm) -> int:
    """T5's 100, or as many more as the objective needs."""
    stage = arm.settings.pretrain
    if not (stage and stage.mixture.corpus):
        return SENTINELS
    needed = stage.objective.build().sentinels_needed(stage.input_length)
    if needed > SENTINELS and arm.released:
        raise arm.stacked["model.pretrained"].node.error(
            f"a released model has {SENTINELS} sentinels, and {stage.objective.name} needs {needed} at an "
            f"input_length of {stage.input_length}. Lower pretrain.input_length or the objective's rate."
        )
    return max(needed, SENTINELS)


@lru_cache
def planned_rows(arm: Arm) -> Rows:
    """The embedding's rows, unless the text is too little to fill the vocabulary.

    Nothing is downloaded, so a released tokenizer counts as having `vocab_size` pieces.
    """
    if arm.released:
        return Rows.of(arm.released.rows)
    tokenizer, source_size = arm.settings.tokenizer, None
    if tokenizer.separate:
        source = tokenizer.of_source()
        source_size = _pieces(source) + SENTINELS * bool(source.pretrained or source.kind == "bytes")
    return arm.settings.model.rows(sentinels(arm) + _pieces(tokenizer), source_size)


def _pieces(tokenizer: TokenizerSettings) -> int:
    return FIRST_PIECE + 256 if tokenizer.kind == "bytes" and not tokenizer.pretrained else tokenizer.vocab_size


def adapter_size(settings: Settings) -> int | None:
    stage = settings.finetune
    return stage.adapter_size if stage and stage.method == "adapters" else None


def model_spec(arm: Arm, adapters: int | None) -> dict[str, Any]:
    spec: dict[str, Any] = {"model": _model(arm.settings.model)}
    if (count := sentinels(arm)) > SENTINELS:
        spec["sentinels"] = count
    return spec | {"adapter_size": adapters} if adapters else spec


def needs(arm: Arm, length: int, batch_size: int, adapters: int | None) -> Needs:
    settings = arm.settings
    footprint = _footprint(settings.model, planned_rows(arm), length, batch_size, adapters)
    return Needs(footprint, settings.devices, settings.slurm)


@lru_cache
def _model(model: ModelConfig) -> dict[str, Any]:
    """However the depths were written, the same model has the same id."""
    ignored = ("layers", "pretrained", *model.ignored, *["max_positions"] * (model.positions != "learned"))
    chosen = {key: value for key, value in changed_fields(model).items() if key not in ignored}
    return chosen | {"encoder_layers": model.encoder_depth or None, "decoder_layers": model.decoder_depth}
