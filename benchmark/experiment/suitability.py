"""Refuses settings that an arm's model cannot follow."""

from functools import lru_cache

from benchmark.errors import InputError
from benchmark.experiment.arms import Arm
from benchmark.experiment.plugins import blamed_on_plugin
from benchmark.experiment.sizes import planned_rows


@lru_cache
def check_suitable(arm: Arm) -> None:
    model, is_wrapped = arm.settings.model, bool(arm.released and arm.released.wrapped)
    if model.plugin:
        with blamed_on_plugin(arm.stacked["model.architecture"].node):
            model.parameter_count(planned_rows(arm))
    for task in arm.tasks:
        settings, faults = arm.settings_for(task), {}
        finetune = settings.finetune
        if finetune and finetune.scheduled_sampling and (is_wrapped or not model.family.generates):
            faults["finetune.scheduled_sampling"] = "scheduled sampling needs one of our own decoders. Remove it."
        if finetune and finetune.method == "adapters" and model.adapters not in (None, finetune.adapter_size):
            faults["finetune.method"] = f"the model has adapters. Set finetune.adapter_size: {model.adapters}."
        for name, stage in (("pretrain", settings.pretrain), ("finetune", finetune)):
            if stage and stage.budget.flops and model.plugin:
                faults[f"{name}.budget.flops"] = "the FLOPs of a plugin's model are not known. Give steps or tokens."
            if stage and stage.optimizer.name == "muon" and is_wrapped:
                faults[f"{name}.optimizer.name"] = "muon's rates are set for our own stack. Use adafactor or adamw."
        for key, fault in faults.items():
            raise arm.stacked_for(task)[key].node.error(f'"{arm.name}": {fault}')


def no_head(arm: Arm) -> InputError:
    return arm.stacked["model.pretrained" if arm.released else "model.architecture"].node.error(
        "an encoder-only model answers only tasks with labels, scores, spans or entities that it is trained on, "
        "and this arm has none."
    )
