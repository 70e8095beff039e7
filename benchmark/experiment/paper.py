"""The `paper:` block: which table of the T5 paper an experiment repeats, and each arm's row in it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from benchmark.experiment import scalars
from benchmark.experiment.document import Node

# What the paper trained and scored on. Any other data in such an experiment is a stand-in.
CORPORA = ("c4", "c4_unfiltered", "realnews")
TASKS = ("glue", "cnn_dm", "squad", "super_glue", "wmt_en_de", "wmt_en_fr", "wmt_en_ro")


@dataclass(frozen=True)
class PaperTable:
    number: int
    rows: dict[str, str]
    """By arm. An arm that the table lacks has none."""


def read_paper_table(node: Node, arms: Collection[str]) -> PaperTable:
    given = node.fields("paper", ("table", "rows"))
    if "table" not in given:
        raise node.error('paper needs the number of its table, as in "table: 4".')
    rows = given["rows"].mapping("rows") if "rows" in given else {}
    return PaperTable(
        scalars.whole(given["table"], "table"),
        {replace(row, value=arm).choice("arm", arms): row.name("a row") for arm, row in rows.items()},
    )
