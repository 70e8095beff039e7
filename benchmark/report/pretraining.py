"""Whether pre-training worked: the figures, and the sentence on arms that never left their plateau."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchmark.report.description import Pretrained
from benchmark.report.grid import Grid, mean_and_deviation
from benchmark.report.scores import Score
from benchmark.report.wording import in_prose

COLUMNS = ("arm", "seed", "nll", "input_gain")
_MOST_ROWS = 36  # what a page of LaTeX holds
_NOTE = (
    "Both are in nats a token, on text that the run did not train on. The input gain is how much the loss on the "
    "hidden tokens rises when the input is swapped for other text. Below what is needed, the model still ignores its "
    "input. Neither figure compares between objectives."
)


def not_started(runs: Iterable[Pretrained]) -> dict[str, str]:
    """The arms with a seed on its plateau. Each has its share of such seeds, as in "1 of 3", unless it is all."""
    stuck = {arm: (sum(run.is_on_plateau for run in own), len(own)) for arm, own in _by_arm(runs).items()}
    return {arm: f"{count} of {seeds}" * (count < seeds) for arm, (count, seeds) in stuck.items() if count}


def plateau_warning(stuck: Mapping[str, str]) -> str:
    names = in_prose([f"{arm} (at {share} seeds)" if share else arm for arm, share in stuck.items()])
    it, its = ("it", "its") if len(stuck) == 1 else ("they", "their")
    return (
        f"{names} had not started to learn when pre-training ended: {it} still ignored {its} input, so {its} scores "
        "do not show what pre-training can give. Raise pretrain.budget."
    )


def pretraining_grids(runs: Iterable[Pretrained], labels: Mapping[str, str]) -> Iterator[Grid]:
    rows = []
    for arm, own in _by_arm(run for run in runs if run.nll is not None and run.arm in labels).items():
        nll, gain = _spread([run.nll for run in own]), _spread([run.input_gain for run in own])
        rows.append([labels[arm], nll, gain, f"{own[0].least_gain:.2f}" if gain else ""])
    for start in range(0, len(rows), _MOST_ROWS):
        title = "Did pre-training work?" + " (continued)" * bool(start)
        yield Grid(title, ["arm", "held-out loss", "input gain", "needed"], rows[start : start + _MOST_ROWS], _NOTE)


def _spread(values: Sequence[float | None]) -> str:
    return mean_and_deviation(Score(values=[value for value in values if value is not None]), 2)


def _by_arm(runs: Iterable[Pretrained]) -> dict[str, list[Pretrained]]:
    by_arm = defaultdict(list)
    for run in runs:
        by_arm[run.arm].append(run)
    return by_arm
