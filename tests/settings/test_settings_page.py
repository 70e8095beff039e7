"""docs/settings.md against the settings classes."""

import re
from dataclasses import is_dataclass
from operator import attrgetter

import yaml

from benchmark.settings.keys import KEYS, STAGES, field_name
from benchmark.settings.sections import Settings
from lightning_modules.config.optimizer import OPTIMIZERS
from lightning_modules.objectives import OBJECTIVES
from tests.support.harness import ROOT

PAGE = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
KEYS_PART, OBJECTIVES_PART, OPTIMIZERS_PART = re.split(r"^## (?:Objectives|Optimizers)$", PAGE, flags=re.M)


def table(text):
    rows = (line.replace("`", "").split("|")[1:-1] for line in text.splitlines() if line.startswith("| `"))
    return {name.strip(): [cell.strip() for cell in cells] for name, *cells in rows}


def test_every_key_is_listed_with_its_default():
    listed = {}
    for key, (*defaults, _) in table(KEYS_PART).items():
        keys = [key] if len(defaults) == 1 else [f"{stage}.{key}" for stage in STAGES]
        listed |= dict(zip(keys, map(yaml.safe_load, defaults), strict=True))
    leaves = [key for key in KEYS if key != "tasks" and not is_dataclass(KEYS[key].kind)]
    assert listed == {key: attrgetter(".".join(map(field_name, key.split("."))))(Settings()) for key in leaves} | {
        "tasks": "the scale's"
    }


def test_every_objective_and_optimizer_is_listed():
    assert table(OBJECTIVES_PART).keys() == OBJECTIVES.keys()
    listed = {name: list(map(yaml.safe_load, cells)) for name, cells in table(OPTIMIZERS_PART).items()}
    assert listed == {name: [kind.lr, kind.schedule, kind.weight_decay] for name, kind in OPTIMIZERS.items()}
