"""Each arm against the baseline on each task, with a verdict that is corrected over the whole table."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from benchmark.errors import InputError
from benchmark.report.scores import Column, Score, Scores
from benchmark.report.significance import ALPHA, Estimate, holm, welch
from lightning_modules.checks import suggestion

# A spread this small beside the score is floating-point rounding, not variation between seeds.
_ROUNDING = 1e-12


class Obstacle(Enum):
    """Why a comparison cannot be tested."""

    NO_BASELINE = "the baseline has no result for the task"
    BROKEN = "a seed of the arm or the baseline diverged or failed"
    UNFINISHED = "the arm or the baseline has no finished seed yet"
    ONE_SEED = "the arm or the baseline has only one seed, so the spread between seeds is unknown"
    NO_VARIANCE = "there is no variance between seeds on either side, so there is no spread to test against"


@dataclass(frozen=True)
class Comparison:
    """The fields are the columns of comparisons.csv. `delta` is the arm's mean minus the baseline's."""

    arm: str
    task: str
    metric: str
    delta: float | None
    low: float | None
    high: float | None
    p: float | None
    verdict: str
    p_unadjusted: float | None
    n: int
    n_baseline: int
    p_equivalent: float | None
    obstacle: Obstacle | None


def compare(scores: Scores, baseline: str, margins: Mapping[str, float]) -> list[Comparison]:
    if baseline not in scores.seeds:
        hint = suggestion(baseline, scores.seeds) if scores.seeds else "There are no results yet."
        raise InputError(f'the baseline "{baseline}" is not an arm of these results. {hint}')
    pairs = {
        (arm, column.task): column
        for arm in scores.seeds
        for column in scores.columns
        if arm != baseline and arm in column.scores
    }
    outcomes = {
        (arm, task): _estimate(column.scores[arm], column.scores.get(baseline)) for (arm, task), column in pairs.items()
    }
    estimates = {key: outcome for key, outcome in outcomes.items() if isinstance(outcome, Estimate)}
    different = holm({key: estimate.p_different() for key, estimate in estimates.items()})
    equivalent = holm(
        {
            (arm, task): estimate.p_equivalent(margins[task])
            for (arm, task), estimate in estimates.items()
            if task in margins
        }
    )
    return [
        _comparison(key[0], baseline, column, outcomes[key], different.get(key), equivalent.get(key))
        for key, column in pairs.items()
    ]


def _estimate(score: Score, base: Score | None) -> Estimate | Obstacle:
    if base is None:
        return Obstacle.NO_BASELINE
    if score.broken or base.broken:
        return Obstacle.BROKEN
    if score.mean is None or base.mean is None:
        return Obstacle.UNFINISHED
    if score.deviation is None or base.deviation is None:
        return Obstacle.ONE_SEED
    if score.deviation <= _ROUNDING * abs(score.mean) and base.deviation <= _ROUNDING * abs(base.mean):
        return Obstacle.NO_VARIANCE
    return welch(score.mean - base.mean, score.deviation, len(score.values), base.deviation, len(base.values))


def _comparison(
    arm: str, baseline: str, column: Column, outcome: Estimate | Obstacle, p: float | None, p_equivalent: float | None
) -> Comparison:
    score, base = column.scores[arm], column.scores.get(baseline, Score())
    low = high = p_unadjusted = None
    verdict = "inconclusive"
    if isinstance(outcome, Estimate):
        low, high = outcome.interval()
        p_unadjusted = outcome.p_different()
        # Equivalence comes first: the margin says that a smaller difference does not matter, even a real one.
        if p_equivalent is not None and p_equivalent < ALPHA:
            verdict = "equivalent"
        elif p is not None and p < ALPHA:
            verdict = "better" if (outcome.delta < 0) == column.lower_is_better else "worse"
    return Comparison(
        arm=arm,
        task=column.task,
        metric=column.metric,
        delta=None if score.mean is None or base.mean is None else score.mean - base.mean,
        low=low,
        high=high,
        p=p,
        verdict=verdict,
        p_unadjusted=p_unadjusted,
        n=len(score.values),
        n_baseline=len(base.values),
        p_equivalent=p_equivalent,
        obstacle=outcome if isinstance(outcome, Obstacle) else None,
    )
