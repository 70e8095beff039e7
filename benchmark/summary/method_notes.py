"""The notes on a sweep's method: its size, its models, how checkpoints were chosen, and what was scored."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from statistics import fmean

from benchmark.canonical import canonical, digest
from benchmark.data.catalogue.tasks import BENCHMARKS
from benchmark.experiment.warnings import some_of
from benchmark.metrics.task_scores import PHRASING
from benchmark.planning.runs import Run, is_pretraining
from benchmark.report.wording import in_prose
from benchmark.steps.prepare.corpus import CorpusSpec
from benchmark.steps.prepare.examples import ExamplesSpec
from benchmark.steps.train import TrainSpec
from benchmark.summary.counts import ExampleCounts, counts_by_task, example_counts, finished_training, lacks_flops, span
from benchmark.sweep.sweep import Sweep
from benchmark.tasks.task import Task
from lightning_modules.vocabulary import SENTINELS

_PAPER_TOKENS = 2**35
_NOTABLE_PASSES = 1.1
_MOST_ARMS_NAMED = 12
_OWN_TOKENIZERS = {
    "squad": "SQuAD's rule",
    "words": "words of any script",
    "characters": "characters",
    "symbols": "numbers, words and symbols",
}


def method_notes(sweep: Sweep, runs: list[Run]) -> list[str]:
    """`runs` has one seed of each arm."""
    parts = (_scale, _corpus, _tuning, _selection, _evaluation, _tokenizers, _invalid_labels, _unknown_words)
    return [note for part in parts for note in part(sweep, runs)]


def equal_mixtures(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    """A warning that only the sizes of the data can give: a cap below every source makes all rates equal."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for run in runs:
        for step, result in finished_training(sweep, run):
            if step.spec.mixing:
                rates = [round(rate, 12) for rate in result.rates]
                inputs = [source.id for source in step.inputs.values()]
                alike[digest([{**canonical(step.spec), "mixing": rates}, step.seed, inputs])].setdefault(
                    step.id, run.arm.name
                )
    for names in dict.fromkeys(tuple(arms.values()) for arms in alike.values() if len(arms) > 1):
        yield f"With data of these sizes, these arms' mixtures have the same rates: {some_of(names)}."


def _scale(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    experiment = sweep.experiment
    done = [found for run in runs for found in finished_training(sweep, run)]
    pretraining = [result.tokens for step, result in done if is_pretraining(step)]
    finetuning = [result.budget_steps for step, result in done if not is_pretraining(step)]
    facts = [f"{span(result.parameters for _, result in done)} parameters"] if done else []
    facts += [f"pre-training on {span(pretraining)} input tokens"] if pretraining else []
    facts += [f"fine-tuning for {span(finetuning)} steps on each task"] if finetuning else []
    yield f"Scale {experiment.scale}" + (f": {', '.join(facts)}." if facts else ".")
    if experiment.overridden:
        yield f"Set on the command line: {'; '.join(experiment.overridden)}."
    if experiment.scale == "smoke":
        yield "The smoke scale only proves that everything runs. Do not draw conclusions from it."
    elif experiment.paper and max(pretraining, default=0) < _PAPER_TOKENS:
        yield (
            "The T5 paper's order of the arms need not appear at this size: "
            "its models had 220 million parameters and were pre-trained on 34 billion tokens."
        )
    if untrained := [run.arm.name for run in runs if not run.training()]:
        yield f"These arms score pretrained weights with no training, so all their seeds are one: {some_of(untrained)}."
    counts = {run.arm.name: step.spec.sentinels for run in runs for step in run.training().values()}
    if more := [f"{name} ({count})" for name, count in counts.items() if count > SENTINELS]:
        yield f"These arms need more than T5's {SENTINELS} sentinels, and have a larger embedding: {some_of(more)}."


def _tuning(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    if tuning := sweep.experiment.tuning:
        yield (
            f"Each arm was searched for up to {tuning.trials} trials, over those of {', '.join(tuning.space)} "
            f"that it has. Trials used seed {', '.join(map(str, tuning.seeds))}"
            f"{' and a budget of their own' if tuning.budget else ''}, and were scored on held-out training data."
        )


def _corpus(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    cut, passes = defaultdict(list), dict[str, float]()
    shares: dict[str, dict[str, str]] = defaultdict(dict)
    for run in runs:
        for step, trained in finished_training(sweep, run):
            for place, corpus in enumerate(step.series("corpus", CorpusSpec)):
                if (read := corpus.result(sweep.workspace)) and corpus.spec.is_cut(read):
                    cut[corpus.spec.source.sampled, bool(read.bytes)].append(read.bytes or read.tokens)
                draws = trained.steps * trained.examples_per_step * trained.rates[place]
                passes[run.arm.name] = max(passes.get(run.arm.name, 0), draws / trained.examples[place])
                if "corpus.1" in step.inputs:
                    name = corpus.recipe.label.removeprefix("tokenize ")
                    shares[run.arm.name][name] = f"{name} {trained.rates[place]:.1%}"
    for (is_sampled, in_bytes), sizes in cut.items():
        unit, key = ("bytes", "budget.bytes") if in_bytes else ("tokens", "corpus.tokens")
        if is_sampled:
            yield f"A sample of {span(sizes)} {unit} of the corpus was read (pretrain.{key})."
        else:
            yield f"Only the first {span(sizes)} {unit} of the corpus were read (pretrain.{key})."
    if repeated := {name: f"{count:,.1f} times" for name, count in passes.items() if count > _NOTABLE_PASSES}:
        text = "its most repeated corpus" if shares else "its text"
        yield f"Pre-training went over {text} {_by_arm(repeated, len(passes))}."
    for arm, own in list(shares.items())[:_MOST_ARMS_NAMED]:
        yield f"Shares of pre-training for {arm}: {', '.join(own.values())}."


def _selection(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    ways: dict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for task in run.scores if run.training() else ():
            ways[_way_of_choosing(run, task)][run.arm.name] = None
    for way, names in ways.items():
        yield way + (f" ({some_of(list(names))})." if len(names) < len(runs) else ".")
    results = {
        step.id: result for run in sweep.runs() for step, result in finished_training(sweep, run) if result.checks
    }
    if early := [result.steps for result in results.values() if result.steps < result.budget_steps]:
        yield f"finetune.patience ended {len(early):,} of {len(results):,} trainings early, after {span(early)} steps."
    chosen = [(run.arm.name, result) for run in sweep.runs() for _, result in finished_training(sweep, run)]
    if unchanged := [arm for arm, result in chosen if 0 in (result.chosen, *(result.chosen_by_task or ()))]:
        yield (
            f"In {len(unchanged):,} of the trainings of {some_of(list(dict.fromkeys(unchanged)))}, no checkpoint beat "
            "the starting weights, so those are scored. Training did not help, or its rate is too high."
        )


def _way_of_choosing(run: Run, task: Task) -> str:
    last = run.predictions(task).inputs["model"]
    if not (isinstance(last.spec, TrainSpec) and (selection := last.spec.selection)):
        return "The last checkpoint is scored"
    criterion = "nll" if selection.by == "nll" else "the mean of the task's metrics"
    if last.series("judged", ExamplesSpec)[0].spec.part == "held_out":
        return f"Checkpoints are chosen by {criterion} on held-out training data"
    flatters = ", as in the T5 paper, which flatters its scores" * (run.arm.settings.evaluate.split == "validation")
    return f"Checkpoints are chosen by {criterion} on the validation split{flatters}"


def _evaluation(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    by_task = example_counts(sweep, runs)
    if sizes := [f"{name} ({_scored(by_arm.values())})" for name, by_arm in by_task.items()]:
        yield f"Scored on examples of the {sweep.experiment.split} split: {', '.join(sizes)}."
    loss = "case, spacing or unknown words to the tokenizer, which can limit any score of the text"
    loss += ", and likelihoods are of what is left"
    yield from counts_by_task(by_task, "changed_references", f"reference loses {loss}", f"references lose {loss}")


def _tokenizers(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    used: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for run in sweep.runs():
        for task, step in run.scores.items():
            for key, by_metric in result.tokenizers.items() if (result := step.result(sweep.workspace)) else ():
                name = "/".join(part for part in (task.name, *key.split("/")) if part and not part.startswith(PHRASING))
                for metric, tokenizer in by_metric.items():
                    used[name, _OWN_TOKENIZERS.get(tokenizer, f"SacreBLEU's {tokenizer} tokenizer")][metric] = None
    by_set: dict[str, list[str]] = defaultdict(list)
    for (name, way), metrics in used.items():
        by_set[name].append(f"for {', '.join(metrics)} by {way}")
    alike: dict[str, list[str]] = defaultdict(list)
    for name, ways in by_set.items():
        alike["; ".join(ways)].append(name)
    for way, names in alike.items():
        yield f"In {some_of(names)}, text is split {way}."


def _values(sweep: Sweep, metric: str) -> dict[str, dict[str, list[float]]]:
    """By task and arm, over the finished seeds."""
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in sweep.runs():
        for task, found in sweep.outcomes(run).items():
            if found.scores and metric in found.scores:
                values[task.name][run.arm.name].append(found.scores[metric])
    return values


def _unknown_words(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    listed = any("unknown_word_recall" in task.metrics for run in runs for task in run.scores)
    for name, by_arm in _values(sweep, "unknown_word_recall").items() if listed else ():
        shares = {arm: f"{fmean(values):.3g}%" for arm, values in by_arm.items()}
        yield f"In {name}, the share of unknown reference words that the output has is {_by_arm(shares, len(by_arm))}."


def _invalid_labels(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    rates = _values(sweep, "invalid_rate")
    for name, by_arm in rates.items():
        if shares := {arm: f"{fmean(values):.3g}%" for arm, values in by_arm.items() if any(values)}:
            yield f"In {name}, outputs that are no label count as wrong. Their share is {_by_arm(shares, len(by_arm))}."
    if clean := [name for name, by_arm in rates.items() if not any(map(any, by_arm.values()))]:
        yield f"Every output was a valid label in {', '.join(clean)}."


def _by_arm(values: dict[str, str], arms: int) -> str:
    if len(values) == arms and len(set(values.values())) == 1:
        return next(iter(values.values()))
    named = [f"{value} for {arm}" for arm, value in values.items()]
    return ", ".join(named[:_MOST_ARMS_NAMED]) + ", ..." * (len(named) > _MOST_ARMS_NAMED)


def _scored(results: Collection[ExampleCounts]) -> str:
    scored, in_split = span(each.examples for each in results), span(each.in_split for each in results)
    phrasings = span(result.phrasings for result in results)
    return scored + f" of {in_split}" * (scored != in_split) + f", in {phrasings} phrasings" * (phrasings != "1")


_OF_T5 = {
    *(member for members in BENCHMARKS.values() for member in members),
    *("squad", "cnn_dm", "wmt_en_de", "wmt_en_fr", "wmt_en_ro"),
}
# The supervised tasks in the mixtures of Raffel et al. 2020 and Chung et al. 2022, as far as the catalogue has them.
_TRAINED_ON = {r"(google-t5/)?t5-(small|base|large|3b|11b)": _OF_T5, r"google/flan-t5-\w+": _OF_T5 | {"wnli", "gsm8k"}}


def model_notes(sweep: Sweep, runs: list[Run]) -> list[str]:
    """`runs` has one seed of each arm."""
    return [*_heads(runs), *_own_models(sweep, runs), *_frozen(sweep, runs), *_prompts(sweep, runs)]


def seen_tasks(runs: list[Run]) -> Iterator[str]:
    """A warning."""
    models = defaultdict(list)
    for run in runs:
        for pattern, known in _TRAINED_ON.items():
            if (model := run.arm.pretrained_model) and re.fullmatch(pattern, model.location):
                leaves = (leaf for task in run.scores for leaf in task.leaves if leaf.entry and leaf.name in known)
                models[tuple(dict.fromkeys(leaf.name for leaf in leaves))].append(model.location)
    for tasks, named in models.items():
        if tasks and (names := list(dict.fromkeys(named))):
            yield (
                f"Before release, {in_prose(names)} {'were' if len(names) > 1 else 'was'} trained on many tasks, "
                f"among them {in_prose(tasks)}. Those scores are not of unseen tasks."
            )


def not_applicable(runs: list[Run]) -> dict[str, list[str]]:
    lacking = {run.arm.name: [task.name for task in run.arm.tasks if task not in run.scores] for run in runs}
    return {arm: tasks for arm, tasks in lacking.items() if tasks}


def _heads(runs: list[Run]) -> Iterator[str]:
    if arms := [run.arm.name for run in runs if not run.arm.settings.model.family.generates]:
        yield f"These arms answer through heads, so they have no invalid labels and no likelihoods: {some_of(arms)}."


def _own_models(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    if arms := [run.arm.name for run in runs if lacks_flops(sweep, sweep.plans[run.arm.name])]:
        yield f"These arms' stored runs do not record the FLOPs of their plugin's model: {some_of(arms)}."


def _frozen(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    counts = defaultdict(list)
    for run in runs:
        for _, result in finished_training(sweep, run):
            if result.trained_parameters and result.trained_parameters != result.parameters:
                counts[run.arm.name].append(result.trained_parameters)
    if counts:
        yield f"Parameters that were fine-tuned: {some_of([f'{span(own)} for {arm}' for arm, own in counts.items()])}."


def _prompts(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    left_out: dict[str, dict[str, int]] = defaultdict(dict)
    shortened: dict[str, dict[str, int]] = defaultdict(dict)
    reasoned: dict[str, None] = {}
    for run in runs:
        for task in run.scores:
            step = run.predictions(task)
            results = [*filter(None, (each.result(sweep.workspace) for each in step.series("examples", ExamplesSpec)))]
            if count := sum(result.shortened or 0 for result in results):
                shortened[task.name][run.arm.name] = count
            if count := sum(result.shots_left_out or 0 for result in results):
                left_out[task.name][run.arm.name] = count
            if any(part.rationale for part in step.spec.sets):
                reasoned[task.name] = None
    for name, by_arm in left_out.items():
        yield (
            f"In {name}, {span(by_arm.values())} shots were left out of the split's prompts, for want of room in "
            f"finetune.input_length or of examples, for {some_of(list(by_arm))}."
        )
    for name, by_arm in shortened.items():
        yield (
            f"In {name}, {span(by_arm.values())} of the split's conversations lost their oldest turns, for want of "
            f"room in finetune.input_length, for {some_of(list(by_arm))}."
        )
    if reasoned:
        yield f"After a rationale in {in_prose(list(reasoned))} only the answer is scored, but likelihoods cover both."
