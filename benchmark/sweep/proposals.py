"""Optuna's choice of the next trials."""

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from benchmark.experiment.tuning import Options, Point, Space

_DRAWS_FOR_A_NEW_POINT = 200

optuna.logging.set_verbosity(optuna.logging.ERROR)


def distributions(space: Space) -> dict[str, BaseDistribution]:
    found: dict[str, BaseDistribution] = {}
    for key, values in space.items():
        if isinstance(values, Options):
            found[key] = CategoricalDistribution(values.values)
        elif values.whole:
            found[key] = IntDistribution(int(values.low), int(values.high), log=values.log)
        else:
            found[key] = FloatDistribution(values.low, values.high, log=values.log)
    return found


def next_points(space: Space, history: list[tuple[Point, float]], count: int, seed: int) -> list[Point]:
    """Points that have not been tried, by TPE. Fewer than `count` when a small space runs out."""
    shapes = distributions(space)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=1))
    study.add_trials(
        optuna.trial.create_trial(params=point, distributions=shapes, value=value) for point, value in history
    )
    at_random = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=seed))
    points = [point for point, _ in history]
    for _ in range(count):
        for source in (study, *[at_random] * _DRAWS_FOR_A_NEW_POINT):
            point = {key: space[key].tidy(value) for key, value in source.ask(shapes).params.items()}
            if point not in points:
                points.append(point)
                break
    return points[len(history) :]
