"""What an arm's `slurm` settings ask for. Imports no submitit."""

from collections.abc import Mapping
from typing import Any


def asks_for_gpus(options: Mapping[str, Any]) -> bool:
    return bool(options.get("gpus_per_node"))
