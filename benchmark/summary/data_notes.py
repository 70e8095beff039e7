"""What stands under a sweep's table about its data: where it is from, what it stands in for, and what was removed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from benchmark.experiment import paper
from benchmark.experiment.arms import Arm
from benchmark.experiment.warnings import some_of
from benchmark.planning.runs import Run
from benchmark.report.wording import counted, in_prose
from benchmark.steps.fetching import HubSpec
from benchmark.steps.prepare.corpus import CorpusSpec
from benchmark.steps.prepare.examples import ExamplesSpec
from benchmark.steps.prepare.leaks import LeaksSpec
from benchmark.steps.step import Step, lineage, of_kind
from benchmark.steps.train import TrainSpec
from benchmark.summary.counts import counts_by_task, example_counts, span
from benchmark.sweep.sweep import Sweep

_REASONS = ("for repeating a validation or test input", "for sharing a group with such a row")
_DROPPED_BY = {"dedup": "deduplication", "filter": "the filter"}


def data_notes(sweep: Sweep, runs: list[Run]) -> list[str]:
    """`runs` has one seed of each arm."""
    steps = list(lineage(step for run in runs for step in run.scores.values()))
    return [
        *_paper(sweep),
        *_carved(sweep),
        *_held_out(runs),
        *overlap_notes(sweep, runs),
        *_lengths(sweep, runs),
        *_filtering(sweep, runs),
        *_cleaning(sweep, steps),
        *_revisions(sweep, steps),
        *_credits(sweep, steps),
    ]


def overlap_notes(sweep: Sweep, runs: list[Run]) -> list[str]:
    """These need no training."""
    return [*_leaks(sweep, runs), *_contamination(runs)]


def _paper(sweep: Sweep) -> Iterator[str]:
    table, arms = sweep.experiment.paper, sweep.experiment.arms
    if table is None:
        return
    rows = "; ".join(f'{arm.name} stands for "{table.rows[arm.name]}"' for arm in arms if arm.name in table.rows)
    yield f"After Table {table.number} of the T5 paper (Raffel et al. 2020)" + (f", where {rows}." if rows else ".")
    by_corpus = defaultdict(list)
    for arm in filter(_reads_corpus, arms):
        if arm.settings.pretrain and (corpus := arm.settings.pretrain.corpus.path.strip()).lower() not in paper.CORPORA:
            by_corpus[corpus].append(arm.name)
    for corpus, names in by_corpus.items():
        only = f", in {some_of(names)}" * (len(names) < sum(map(_reads_corpus, arms)))
        yield f"Stand-in data: the corpus {corpus} stands in for the paper's{only}."
    tasks = dict.fromkeys(task.name for arm in arms for task in arm.tasks if task.name not in paper.PAPER_TASKS)
    if tasks:
        yield f"Stand-in data: the paper's tables have other tasks than {', '.join(tasks)}."


def _carved(sweep: Sweep) -> Iterator[str]:
    tasks = (task for arm in sweep.experiment.arms for task in arm.tasks)
    if names := list(dict.fromkeys(task.name for task in tasks if any(each.carved for each in task.splits.values()))):
        yield f"Validation and test were split off the training file, by input and group, in {some_of(names)}."


def _held_out(runs: list[Run]) -> Iterator[str]:
    windows = defaultdict(list)
    for run in runs:
        for task in (task for task in run.scores if task.corpus):
            windows[task.name].append(run.predictions(task).spec.sets[0].rolling or 0)
    for name, own in windows.items():
        yield (
            f"{name} is held-out documents, which no corpus or tokenizer here trained on. Each is read as pre-training "
            f"left the model, in windows of {span(own)} tokens."
        )


def _leaks(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    if sweep.experiment.arms[0].settings.keep_overlap:
        yield "With keep_overlap, training data that repeats a scored example was not left out."
    arms: dict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for step in lineage(run.predictions(task) for task in run.scores):
            if isinstance(spec := step.spec, CorpusSpec) or (
                isinstance(spec, ExamplesSpec) and spec.part != "held_out"
            ):
                for note in _left_out(sweep, step):
                    arms[note][run.arm.name] = None
    for note, names in arms.items():
        yield note + f", for {some_of(list(names))}" * (len(names) < len(runs)) + "."


def _left_out(sweep: Sweep, step: Step[CorpusSpec] | Step[ExamplesSpec]) -> Iterator[str]:
    for check in of_kind(step.recipe.checks, LeaksSpec):
        name, found = check.spec.name, check.result(sweep.workspace)
        if check.spec.guards[0].kind == "other":
            if rows := step.spec.source.without_in_mixture:
                yield f"In a mixture, {name} also lost {counted(len(rows), 'training row')} that another task holds out"
        elif found and found.rows:
            count = f"{len(found.rows):,} of {found.read:,}"
            if isinstance(step.spec, CorpusSpec):
                yield f"The corpus {name} reads a task's file, and lost {count} rows that the task holds out"
            else:
                reasons = zip((found.inputs, found.groups), _REASONS, strict=True)
                why = " and ".join(f"{rows:,} {reason}" for rows, reason in reasons if rows)
                yield f"In {name}, {count} training rows were left out: {why}"


def _contamination(runs: list[Run]) -> Iterator[str]:
    notes = {}
    for step in (
        each for run in runs for task in run.scores for each in run.predictions(task).series("examples", ExamplesSpec)
    ):
        if rows := step.spec.source.without:
            name = step.recipe.label.removeprefix("tokenize ")
            notes[name] = (
                f"In {name}, {counted(len(rows), 'example')} left the score of all arms, because a corpus holds the "
                "input together with its answer."
            )
    yield from notes.values()


def _lengths(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    fitted: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for task in run.scores:
            for key, length in run.predictions(task).spec.fitted:
                fitted[task.name][key].append(int(length))
    for name, by_key in fitted.items():
        raised = in_prose([f"{key} to {span(lengths)}" for key, lengths in by_key.items()])
        yield f"So that no example of {name} is cut, its lengths were raised: {raised}."
    scored = "longer than the model trained on, so {} likelihood was scored in windows of the trained length"
    one, many = f"example is {scored.format('its')}", f"examples are {scored.format('their')}"
    yield from counts_by_task(example_counts(sweep, runs), "windowed", one, many)


def _reads_corpus(arm: Arm) -> bool:
    return bool(arm.settings.pretrain and arm.settings.pretrain.mixture.corpus)


def _filtering(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    arms: dict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for step in (corpus for each in run.training().values() for corpus in each.series("corpus", CorpusSpec)):
            if (result := step.result(sweep.workspace)) and (dropped := result.dropped):
                read = sum(dropped.values()) + (result.cleaning["pages_read"] if result.cleaning else result.documents)
                counts = in_prose([f"{_DROPPED_BY[rule]} dropped {count:,}" for rule, count in dropped.items()])
                name = step.recipe.label.removeprefix("tokenize ")
                arms[f"Of the {read:,} documents that were read from {name}, {counts}"][run.arm.name] = None
    for note, names in arms.items():
        yield note + f", for {some_of(list(names))}" * (len(names) < len(runs)) + "."


def _cleaning(sweep: Sweep, steps: list[Step]) -> Iterator[str]:
    for step in of_kind(steps, CorpusSpec):
        if (result := step.result(sweep.workspace)) and (tally := result.cleaning):
            yield (
                f"C4's rules kept {tally['pages_kept']:,} of the {tally['pages_read']:,} pages that were read from "
                f"{step.recipe.label.removeprefix('tokenize ')}. Pages removed: {_counts(tally['pages_removed'])}. "
                f"Lines removed: {_counts(tally['lines_removed'])}."
                + " No list of bad words was given."
                * (not tally["bad_words"])
            )


def _counts(by_rule: Mapping[str, int]) -> str:
    return "; ".join(f"{rule}, {count:,}" for rule, count in by_rule.items() if count) or "none"


def _revisions(sweep: Sweep, steps: list[Step]) -> Iterator[str]:
    found = [(step, step.result(sweep.workspace)) for step in of_kind(steps, HubSpec)]
    pinned = [f"{step.spec.name} at {result.revision[:12]}" for step, result in found if result]
    pretrained_model = [arm.pretrained_model for arm in sweep.experiment.arms if arm.pretrained_model]
    pinned += [f"{model.location} at {model.revision[:12]}" for model in pretrained_model if model.revision]
    if pinned:
        yield f"From the Hugging Face hub: {', '.join(dict.fromkeys(pinned))}."


def _credits(sweep: Sweep, steps: list[Step]) -> list[str]:
    arms = sweep.experiment.arms
    corpora = [each for arm in filter(_reads_corpus, arms) for each in sweep.planner.preparation.corpus_credits(arm)]
    scored = [credit for arm in arms for task in arm.tasks for credit in task.credits]
    trained_on = [step.spec.credits for step in of_kind(steps, TrainSpec)]
    return list(dict.fromkeys(filter(None, [*corpora, *scored, *(credit for each in trained_on for credit in each)])))
