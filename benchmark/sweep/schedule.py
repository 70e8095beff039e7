"""Which step runs next. The cost of each call is that of the steps it touches, however large the sweep."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count

from benchmark.experiment.step import Step
from benchmark.workspace import Workspace

# Within a round, short steps go first so that results appear, and pre-training next since the most waits on it.
_ORDER = {"prepare": 0, "score": 1, "predict": 2, "pretrain": 3, "finetune": 4}


class _State(Enum):
    DONE = auto()
    OPEN = auto()
    BLOCKED = auto()


@dataclass(eq=False)
class _Open:
    step: Step
    priority: tuple[int, int, int]
    missing_inputs: int
    dependents: list["_Open"] = field(default_factory=list)
    listeners: list[Callable[[], None]] = field(default_factory=list)


class Schedule:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._open: dict[str, _Open] = {}
        self._ready: list[tuple[tuple[int, int, int], str]] = []
        self._blocked: set[str] = set()
        self._serial = count()
        self.preparing = 0
        self.work_added = self.work_settled = 0.0

    def __len__(self) -> int:
        return len(self._open)

    def want(self, goals: Iterable[Step], round_number: int, settled: Callable[[], None] | None = None) -> bool:
        """False if nothing is left to do for the goals. Otherwise `settled` is called when that has become so."""
        awaited = {goal.id for goal in goals if self._require(goal, round_number) is _State.OPEN}
        countdown = iter(range(len(awaited) - 1, -1, -1))

        def one_settled() -> None:
            if next(countdown) == 0 and settled:
                settled()

        for step_id in awaited:
            self._open[step_id].listeners.append(one_settled)
        return bool(awaited)

    def next_ready(self) -> Step | None:
        """All data is prepared before anything else starts, so that bad input is found before any training."""
        step = self._open[self._ready[0][1]].step if self._ready else None
        return step if step and (step.kind == "prepare" or not self.preparing) else None

    def take(self) -> None:
        heapq.heappop(self._ready)

    def retry(self, step_id: str) -> None:
        heapq.heappush(self._ready, (self._open[step_id].priority, step_id))

    def settle(self, step_id: str) -> None:
        """The step is over, with or without a result. What depends on a failed or diverged step is over too."""
        usable = self._workspace.has_files(step_id) and not self._diverged(step_id)
        listeners: list[Callable[[], None]] = []
        self._close(self._open[step_id], usable, listeners)
        for listener in listeners:
            listener()

    def _close(self, entry: _Open, usable: bool, listeners: list[Callable[[], None]]) -> None:
        if self._open.pop(entry.step.id, None) is None:
            return
        self.preparing -= entry.step.kind == "prepare"
        self.work_settled += entry.step.recipe.work
        listeners += entry.listeners
        if not usable:
            self._blocked.add(entry.step.id)
        for dependent in entry.dependents:
            if not usable:
                self._close(dependent, usable, listeners)
            elif dependent.step.id in self._open:
                dependent.missing_inputs -= 1
                if not dependent.missing_inputs:
                    self.retry(dependent.step.id)

    def _require(self, step: Step, round_number: int) -> _State:
        if step.id in self._open:
            return _State.OPEN
        if step.id in self._blocked or self._diverged(step.id):
            return _State.BLOCKED
        if self._workspace.has_files(step.id):
            return _State.DONE
        sources = sorted(step.inputs.values(), key=lambda source: source.kind == "prepare")
        missing = []
        for source in sources:
            if (state := self._require(source, round_number)) is _State.BLOCKED:
                return _State.BLOCKED
            if state is _State.OPEN:
                missing.append(self._open[source.id])
        self._workspace.forget_failure(step.id)
        order = _ORDER[step.recipe.spec.get("stage", step.kind)]
        priority = (-1 if step.kind == "prepare" else round_number, order, next(self._serial))
        entry = self._open[step.id] = _Open(step, priority, len(missing))
        self.preparing += step.kind == "prepare"
        self.work_added += step.recipe.work
        for source_entry in missing:
            source_entry.dependents.append(entry)
        if not missing:
            self.retry(step.id)
        return _State.OPEN

    def _diverged(self, step_id: str) -> bool:
        return "diverged" in (self._workspace.result(step_id) or {})
