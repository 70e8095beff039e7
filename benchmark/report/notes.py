"""The sentences under the table: warnings about this one, and how to read it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from benchmark.report.comparisons import Comparison, Obstacle
from benchmark.report.description import Choice, Description, Problem
from benchmark.report.scores import Scores

_MOST_LISTED = 8


def warnings(scores: Scores, comparisons: Sequence[Comparison], description: Description) -> Iterator[str]:
    if scores.partial:
        yield "This table is partial: some runs are pending. Means cover the finished seeds, and verdicts may change."
    yield from _broken_runs(scores, description.problems)
    yield from _missing_results(scores)
    yield from _untested(comparisons)
    yield from description.warnings
    for choice in description.choices:
        if choice.is_tied:
            yield (
                f"Tuning could not tell values of {choice.setting} apart for {_tuned(choice)}: several had the best "
                f"score, and the first, {choice.value}, was used. Give it more data or a finer first metric."
            )
        elif choice.edge:
            yield (
                f"Tuning chose {choice.setting} = {choice.value} for {_tuned(choice)}, at the {choice.edge} edge "
                "of its range. A better value may lie beyond it: widen the range."
            )


def explanations(scores: Scores, comparisons: Sequence[Comparison], description: Description) -> Iterator[str]:
    if scores.most_seeds == 1:
        yield "Scores come from one seed, so they have no standard deviation. ★ marks the baseline."
    else:
        seeds = "the finished seeds" if scores.partial else f"{scores.most_seeds} seeds"
        yield f"Scores are the mean ± standard deviation over {seeds}. ★ marks the baseline."
    if tested := sum(comparison.p is not None for comparison in comparisons):
        yield (
            "A difference is the arm minus the baseline, with its 95% Welch t interval. It covers the variation "
            "between seeds only, not the choice of evaluation examples."
        )
        yield (
            "Intervals are per comparison, while verdicts are corrected over the table (Holm, "
            f"{tested} comparison{'s' * (tested != 1)}, 5% level), so an interval can exclude zero and still be "
            "inconclusive. Inconclusive does not mean equal."
        )
    margins = description.margins
    if within := [f"±{margins[column.task]:g} on {column.task}" for column in scores.columns if column.task in margins]:
        yield f"Equivalent means shown to lie within {', '.join(within)} (two one-sided tests, also corrected)."
    chosen = defaultdict(list)
    for choice in description.choices:
        chosen[_tuned(choice)].append(f"{choice.setting} = {choice.value}")
    for tuned, settings in chosen.items():
        yield f"Tuned for {tuned}: {', '.join(settings)}."
    yield from description.notes


def _broken_runs(scores: Scores, problems: Sequence[Problem]) -> Iterator[str]:
    seeds_by_cause = defaultdict(set)
    for problem in problems:
        seeds_by_cause[problem.arm, problem.status, problem.cause].add(problem.seed)
    explained = {(problem.arm, problem.status, problem.seed) for problem in problems}
    for column in scores.columns:
        for arm, score in column.scores.items():
            for status, seeds in score.broken.items():
                for seed in seeds:
                    if (arm, status, seed) not in explained:
                        seeds_by_cause[arm, status, "no cause was recorded."].add(seed)
    for (arm, status, cause), its_seeds in seeds_by_cause.items():
        yield f"{arm} {status} at {_seeds(its_seeds)}: {cause}"


def _missing_results(scores: Scores) -> Iterator[str]:
    absent, gaps = [], []
    for arm, seeds in scores.seeds.items():
        if len(seeds) < scores.most_seeds:
            gaps.append(f"{arm} has only {_seeds(seeds)}")
        for column in scores.columns:
            if arm not in column.scores:
                absent.append(f"{arm} on {column.task}")
            elif lacking := seeds - column.scores[arm].statuses.keys():
                gaps.append(f"{arm} on {column.task} lacks {_seeds(lacking)}")
    if gaps:
        yield (
            f"Some scores have fewer than {scores.most_seeds} seeds: {_listing(gaps, '; ')}. "
            "If the missing runs failed, these means flatter their arms: add them with the status failed."
        )
    if absent:
        yield f"There is no result for {_listing(absent)}."


def _untested(comparisons: Sequence[Comparison]) -> Iterator[str]:
    task_counts = Counter(comparison.arm for comparison in comparisons)
    for obstacle in Obstacle:
        tasks_by_arm = defaultdict(list)
        for comparison in comparisons:
            if comparison.obstacle is obstacle:
                tasks_by_arm[comparison.arm].append(comparison.task)
        names = [
            arm if len(tasks) == task_counts[arm] else f"{arm} on {_listing(tasks)}"
            for arm, tasks in tasks_by_arm.items()
        ]
        if names:
            everywhere = sum(map(len, tasks_by_arm.values())) == len(comparisons)
            yield f"No test for {'any arm' if everywhere else _listing(names, '; ')}: {obstacle.value}."


def _tuned(choice: Choice) -> str:
    return choice.arm if choice.task is None else f"{choice.arm} on {choice.task}"


def _seeds(seeds: Iterable[int]) -> str:
    numbers = [str(seed) for seed in sorted(seeds)]
    return f"seed{'s' * (len(numbers) != 1)} {_listing(numbers)}"


def _listing(items: Sequence[str], separator: str = ", ") -> str:
    more = len(items) - _MOST_LISTED
    return separator.join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
