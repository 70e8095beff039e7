"""What a table shows, in one sentence."""

from collections import defaultdict
from collections.abc import Sequence

from benchmark.report.comparisons import Comparison
from benchmark.report.wording import counted, in_prose

_MOST_CLAUSES = 4
_RELATIONS = {"better": "better than", "worse": "worse than", "equivalent": "equivalent to"}


def finding(comparisons: Sequence[Comparison]) -> str:
    if not comparisons:
        return "No arm has a baseline to be compared with."
    if not (tested := [each for each in comparisons if not each.obstacle]):
        return f"No difference could be tested: {next(each.obstacle for each in comparisons if each.obstacle).value}."
    baselines = {each.baseline for each in comparisons}
    against = baselines.pop() if len(baselines) == 1 else "the baseline"
    untested = [f"{len(comparisons) - len(tested):,} more could not be tested"] * (len(tested) < len(comparisons))
    if not (settled := [each for each in tested if each.verdict != "inconclusive"]):
        nothing = f"No arm could be told from {against}, in {counted(len(tested), 'comparison')}"
        return "; ".join([nothing, *untested]) + "."
    clauses = _by_name(settled, against)
    if len(clauses) > _MOST_CLAUSES:
        verdicts = [each.verdict for each in settled]
        tally = [f"{verdicts.count(name):,} {name}" for name in _RELATIONS if name in verdicts]
        clauses = [f"Against {against}, the verdicts are {in_prose(tally)}"]
    if left := len(tested) - len(settled):
        clauses.append(f"{counted(left, 'other comparison')} {'is' if left == 1 else 'are'} inconclusive")
    return "; ".join(clauses + untested) + "."


def _by_name(settled: Sequence[Comparison], baseline: str) -> list[str]:
    tasks, arms = defaultdict(list), defaultdict(list)
    for each in sorted(settled, key=lambda each: each.verdict):
        tasks[each.verdict, each.arm].append(each.task)
    for (verdict, arm), own in tasks.items():
        arms[verdict, tuple(own)].append(arm)
    return [
        f"{in_prose(names)} {'is' if len(names) == 1 else 'are'} {_RELATIONS[verdict]} {baseline} on {in_prose(own)}"
        for (verdict, own), names in arms.items()
    ]
