"""Writes one model's weights, config and tokenizer, and the card that says how it scored and how to load it."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from safetensors.torch import save_file
from torch import Tensor
from transformers import GenerationConfig

from benchmark.atomic import write_json
from benchmark.canonical import canonical
from benchmark.data.conversations import ASSISTANT, USER, Conversation, Message
from benchmark.data.model_files import CONFIG
from benchmark.data.pretrained_model import OWN_DESCRIPTION, OWN_FORMAT, OWN_TYPE, SAFETENSORS
from benchmark.data.tokenizers.base import Tokenizer
from benchmark.data.tokenizers.huggingface import HuggingFaceTokenizer
from benchmark.data.tokenizers.subwords import OWN_FOLDER, PythonTokenizer, copy_tokenizer
from benchmark.experiment.listing import spelt_settings
from benchmark.inference.export.tokenizer import save_tokenizer
from benchmark.inference.trained_model import TrainedModel
from benchmark.report.templating import markdown
from benchmark.steps.predict import PredictSpec
from benchmark.steps.step import Job
from lightning_modules.architectures.architecture import Architecture
from lightning_modules.finetuning.methods import merged_weights
from lightning_modules.heads import Head
from lightning_modules.huggingface.conversion import HuggingFaceExport, export_obstacle, to_huggingface
from lightning_modules.huggingface.networks import AUTO_CLASSES, HEAD_CLASSES
from lightning_modules.vocabulary import EOS, PAD

_ANY_CONVERSATION = Conversation([Message(role, "...") for role in (USER, ASSISTANT, USER)])
_CHAT_BATCH = """batch = tokenizer.apply_chat_template(
    inputs, add_generation_prompt=True, enable_thinking=False, padding=True, return_dict=True, return_tensors="pt"
)"""


class Written(NamedTuple):
    auto_class: str | None
    """What loads it in transformers."""
    obstacle: str | None = None
    """Otherwise, what transformers has no class for."""
    prompt_ending: str = ""
    is_chat: bool = False


def write_model(model: Architecture, tokenizer: Tokenizer, job: Job[PredictSpec], set: int, folder: Path) -> Written:
    """`job` is its predict step."""
    spec, config, is_huggingface = job.spec, model.config, isinstance(tokenizer, HuggingFaceTokenizer)
    obstacle = "our adapters" if spec.adapter_size or config.adapters else None
    obstacle = obstacle or ("a model with two tokenizers" if tokenizer.source else None)
    obstacle = obstacle or ("this tokenizer with our ids" if isinstance(tokenizer, PythonTokenizer) else None)
    obstacle = obstacle or (None if is_huggingface else export_obstacle(config))
    decoding: dict[str, Any] = {"max_new_tokens": spec.evaluate.max_length, "num_beams": spec.evaluate.beams}
    head, length = spec.sets[set].head, int(spec.input_length)
    if isinstance(tokenizer, HuggingFaceTokenizer) and not obstacle:
        return _write_wrapped(model, tokenizer, head, decoding, length, folder)

    weights, rows = merged_weights(model), config.rows(tokenizer.vocabulary.size, tokenizer.source_size).target
    stock = _as_it_is(weights) if obstacle else to_huggingface(config, list(weights), rows)
    # Copies, because safetensors refuses shared stacks.
    stored = {theirs: weights[ours] * stock.factors.get(ours, 1) for ours, theirs in stock.names.items()}
    save_file({name: each.contiguous() for name, each in stored.items()}, folder / SAFETENSORS, {"format": "pt"})
    write_json(folder / CONFIG, stock.config)
    copy_tokenizer(job.input("tokenizer"), folder / OWN_FOLDER)
    description = {
        "format": OWN_FORMAT,
        "model": canonical(spec.model) | ({"adapters": spec.adapter_size} if spec.adapter_size else {}),
        "rows": rows,
        "sentinels": tokenizer.vocabulary.sentinels,
        "heads": canonical(spec.heads),
        "names": stock.names,
        "factors": stock.factors,
    }
    write_json(folder / OWN_FOLDER / OWN_DESCRIPTION, description)
    if obstacle:
        return Written(None, obstacle)
    save_tokenizer(tokenizer, folder, length, starts_with_padding=not config.has_two_stacks)
    decoding |= {"pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": PAD}
    decoding["suppress_tokens"] = list(range(tokenizer.vocabulary.size, rows)) or None
    write_json(folder / "generation_config.json", decoding)
    return Written(AUTO_CLASSES[config.architecture])


def _as_it_is(weights: dict[str, Tensor]) -> HuggingFaceExport:
    """A shared weight is stored once."""
    first_names = {each: name for name, each in reversed(weights.items())}
    return HuggingFaceExport({"model_type": OWN_TYPE}, {name: first_names[each] for name, each in weights.items()}, {})


def _write_wrapped(
    model: Any, tokenizer: HuggingFaceTokenizer, head: Head | None, decoding: dict[str, Any], length: int, folder: Path
) -> Written:
    framing, architecture, theirs = model.framing, model.config.architecture, deepcopy(tokenizer.theirs)
    theirs.model_max_length = length - 1 + len(framing.before) + len(framing.after)
    if architecture == "decoder_only":
        if not framing.is_chat:  # it has not learnt to answer in that form
            theirs.chat_template = None
        theirs.pad_token = theirs.pad_token or theirs.eos_token
        theirs.init_kwargs["padding_side"] = theirs.padding_side = "left"  # only the first is saved
    theirs.save_pretrained(folder)
    if head:
        model.heads[head.name].save_pretrained(folder)
        return Written(HEAD_CLASSES[head.kind])
    decoding |= {"pad_token_id": theirs.pad_token_id, "eos_token_id": framing.end}
    decoding["suppress_tokens"] = list(range(framing.size, model.config.huggingface.rows)) or None
    if architecture == "encoder_decoder":
        start, *forced = framing.start
        decoding |= {"decoder_start_token_id": start, "forced_bos_token_id": forced[0] if forced else None}
        decoding["max_new_tokens"] += len(forced)
    model.network.generation_config = GenerationConfig(**decoding)
    model.network.save_pretrained(folder)
    ending = "\n" * (architecture == "decoder_only" and not framing.is_chat)
    return Written(AUTO_CLASSES[architecture], prompt_ending=ending, is_chat=framing.is_chat)


def model_card(model: TrainedModel, written: Written) -> str:
    pretrained_model = model.run.arm.pretrained_model
    front = {"library_name": "transformers" if written.auto_class else "ablation-bench", "tags": ["ablation-bench"]}
    front |= {"base_model": pretrained_model.location} if pretrained_model and pretrained_model.revision else {}
    parts = [*_about(model), "## Use", *_use(model, written), "## Training", *_training(model)]
    return f"---\n{yaml.safe_dump(front)}---\n\n" + "\n\n".join(parts) + "\n"


def _about(model: TrainedModel) -> Iterator[str]:
    experiment = model.experiment
    yield f"# {markdown(model.arm)} on {markdown(model.task.name)}"
    yield markdown(f'Seed {model.seed} of the experiment "{experiment.title}", at the scale {experiment.scale}.')
    if model.scores:
        rows = [f"| {markdown(name)} | {value:.2f} |" for name, value in model.scores.items()]
        yield "\n".join([f"| metric | {experiment.split} |", "|:--|--:|", *rows])
        yield "These are the scores of this one seed. The experiment's report has their spread."


def _use(model: TrainedModel, written: Written) -> Iterator[str]:
    spec = model.job.spec
    form = str(_ANY_CONVERSATION) if model.task.messages else model.template
    if not written.is_chat:
        yield f"An input has the form {markdown(repr(form + written.prompt_ending))}."
    elif model.task.messages:
        yield "An input is a list of messages, for the tokenizer's chat template."
    else:
        yield f"An input is a list with one message of the user, of the form {markdown(repr(form))}."
    if shots := model.task.prompt_options.shots:
        each = "as earlier turns" if model.task.messages else "each an input, a line break and a target"
        yield f"The scores are with up to {shots} solved examples before it: {each}."
    if model.task.template.rationale:
        yield 'It writes a rationale first. Only what follows the last "answer is" was scored.'
    if not written.auto_class:
        yield f"transformers has no class for {written.obstacle}. Name this folder as `model.pretrained`."
        return
    code = [
        f"from transformers import {written.auto_class}, AutoTokenizer",
        "",
        "tokenizer = AutoTokenizer.from_pretrained(folder)",
        f"model = {written.auto_class}.from_pretrained(folder)",
        _CHAT_BATCH
        if written.is_chat
        else 'batch = tokenizer(inputs, padding=True, truncation=True, return_tensors="pt")',
    ]
    if (way := spec.sets[model.set]).head:
        code.append("output = model(**batch)")
    else:
        new = '[:, batch["input_ids"].shape[1] :]' * ("Causal" in written.auto_class)
        code.append(f"texts = tokenizer.batch_decode(model.generate(**batch){new}, skip_special_tokens=True)")
    yield "\n".join(["```python", *code, "```"])
    if way.ranked:
        yield "The run chose the likeliest label, so generated text can differ from its predictions."
    elif spec.evaluate.beams > 1:
        yield "The run's beam search has T5's length penalty, which transformers lacks, so outputs can differ."
    if spec.precision != "fp32":
        yield f"The run predicted in {spec.precision}, so a close call can go the other way in fp32."


def _training(model: TrainedModel) -> Iterator[str]:
    lines, credits = [], list(model.task.credits)
    if pretrained_model := model.run.arm.pretrained_model:
        name = pretrained_model.location if pretrained_model.revision else Path(pretrained_model.location).name
        lines.append(
            f"Starts from {name}"
            + f" at {pretrained_model.revision}" * bool(pretrained_model.revision)
            + ", whose licence holds."
        )
    for step in model.training:
        spec, result = step.spec, step.result(model.job.workspace)
        settings = {"method": spec.method, "batch_size": spec.batch_size}
        for section in filter(None, [spec.optimizer, spec.lora, spec.corpus and spec.corpus.objective]):
            settings |= canonical(section)
        steps = f"{result.steps:,} steps; " if result else ""
        lines.append(f"{step.label.rpartition(': ')[2]}: {steps}{', '.join(spelt_settings(settings))}.")
        credits += spec.credits
    lines += dict.fromkeys([*model.corpus_credits, *credits])
    yield "\n".join(f"- {markdown(line)}" for line in lines)
