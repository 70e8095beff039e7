"""An arm's model as its steps describe it: its size, without building it, and the settings that it cannot follow.

The caches are for large grids, whose arms mostly share their model.
"""

from dataclasses import fields, replace
from functools import lru_cache

from benchmark.errors import InputError
from benchmark.experiment.arms import Arm
from benchmark.settings.plugins import blamed_on_plugin
from benchmark.settings.sections import Settings, TokenizerSettings
from benchmark.steps.footprint import ExampleLength, Footprint
from benchmark.steps.model import ModelSpec
from benchmark.steps.step import Needs
from benchmark.steps.training.workload import LoraSpec
from benchmark.tasks.task import Task
from lightning_modules.config.checks import SettingError
from lightning_modules.config.huggingface import HuggingFaceConfig, model_config
from lightning_modules.config.model import ModelConfig
from lightning_modules.vocabulary import FIRST_PIECE, SENTINELS, Rows

_OF_LOADING = ("pretrained", "chat_template")
_footprint = lru_cache(Footprint.of)
_lora_share = lru_cache(ModelConfig.lora_share)


@lru_cache
def config_of(arm: Arm) -> ModelConfig:
    model = arm.settings.model
    if not (arm.pretrained_model and arm.pretrained_model.wrapped):
        return model
    sizes = {option.name: getattr(model, option.name) for option in fields(ModelConfig)}
    return HuggingFaceConfig(**sizes, wrapped=arm.pretrained_model.wrapped)


@lru_cache
def sentinels(arm: Arm) -> int:
    """T5's 100, or as many more as the objective needs. A pretrained model has its own."""
    stage, model = arm.settings.pretrain, arm.pretrained_model
    needed = stage.objective.build().sentinels_needed(stage.input_length) if stage and stage.mixture.corpus else 0
    if stage and model and needed > model.sentinels:
        if model.sentinels > 1:
            fault = f"{model.sentinels} sentinels, and {stage.objective.name} needs {needed} at an input_length of "
            fault += f"{stage.input_length}. Lower pretrain.input_length or the objective's rate."
        else:
            has, fit = ("one mask token", "bart, bert_style, mass_style") if model.sentinels else ("no mask", "lm")
            fault = f"{has} and no sentinels, so it cannot take {stage.objective.name}; use {fit} or prefix_lm."
        raise arm.stacked["model.pretrained"].node.error(f"this pretrained model has {fault}")
    return model.sentinels if model else max(needed, SENTINELS)


@lru_cache
def planned_rows(arm: Arm) -> Rows:
    """The embedding's rows, unless the text is too little to fill the vocabulary.

    Nothing is downloaded, so a pretrained tokenizer counts as having `vocab_size` pieces.
    """
    if arm.pretrained_model:
        return Rows.of(arm.pretrained_model.rows)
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


def lora_spec(arm: Arm, task: Task) -> LoraSpec:
    stage = arm.finetuning_of(task)
    if not stage.lora_modules:
        return LoraSpec(stage.lora_rank, stage.lora_alpha)
    modules = tuple(sorted(stage.lora_modules))
    try:
        return LoraSpec(
            stage.lora_rank, stage.lora_alpha, modules, _lora_share(config_of(arm), planned_rows(arm), modules)
        )
    except SettingError as error:
        raise arm.stacked_for(task)["finetune.lora_modules"].node.error(f"finetune.lora_modules: {error}") from None


def model_spec(arm: Arm) -> ModelSpec:
    """Without adapters."""
    model, count = _plain_model(config_of(arm)), max(sentinels(arm), SENTINELS)
    return ModelSpec(model=model, sentinels=SENTINELS if isinstance(model, HuggingFaceConfig) else count)


def needs(arm: Arm, batch_size: int, adapters: int | None, trains_all: bool, micro_batch: int | None = None) -> Needs:
    settings, model, rows = arm.settings, config_of(arm), planned_rows(arm)

    def footprint(lengths: ExampleLength) -> Footprint:
        found = _footprint(model, rows, lengths, batch_size, adapters, settings.checkpoint_activations)
        return replace(found, trains_all=trains_all)

    return Needs(footprint, settings.devices, settings.slurm, micro_batch)


@lru_cache
def _plain_model(model: ModelConfig) -> ModelConfig:
    """However the depths and the heads were written, the same model has the same id."""
    written = {each.name: getattr(model, each.name) for each in fields(model) if each.name not in _OF_LOADING}
    if model.plugin:
        return ModelConfig(**written)
    ignored = ("layers", *model.ignored, *["max_positions"] * (model.positions != "learned"))
    ignored += ("kv_heads",) * (model.kv_heads == model.heads)
    depths = {"encoder_layers": model.encoder_depth or None, "decoder_layers": model.decoder_depth or None}
    return model_config({key: value for key, value in written.items() if key not in ignored} | depths)


@lru_cache
def check_suitable(arm: Arm) -> None:
    model, is_huggingface = arm.settings.model, bool(arm.pretrained_model and arm.pretrained_model.wrapped)
    if model.plugin:
        with blamed_on_plugin(arm.stacked["model.architecture"].node):
            model.parameter_count(planned_rows(arm))
    for task in arm.tasks:
        settings, faults = arm.settings_for(task), {}
        finetune = settings.finetune
        if finetune and finetune.scheduled_sampling and (is_huggingface or not model.family.generates):
            faults["finetune.scheduled_sampling"] = "scheduled sampling needs one of our own decoders. Remove it."
        if finetune and finetune.method == "adapters" and model.adapters not in (None, finetune.adapter_size):
            faults["finetune.method"] = f"the model has adapters. Set finetune.adapter_size: {model.adapters}."
        for name, stage in (("pretrain", settings.pretrain), ("finetune", finetune)):
            if stage and stage.optimizer.name == "muon" and is_huggingface:
                faults[f"{name}.optimizer.name"] = "muon's rates are set for our own stack. Use adafactor or adamw."
        for key, fault in faults.items():
            raise arm.stacked_for(task)[key].node.error(f'"{arm.name}": {fault}')


def no_head(arm: Arm) -> InputError:
    return arm.stacked["model.pretrained" if arm.pretrained_model else "model.architecture"].node.error(
        "an encoder-only model answers only tasks with labels, scores, spans or entities that it is trained on, "
        "and this arm has none."
    )
