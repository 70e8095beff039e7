"""The `paper:` block: which table of the T5 paper an experiment repeats, and each arm's row in it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from benchmark.experiment import scalars
from benchmark.experiment.document import Node

# What the paper trained and scored on. Any other data in such an experiment is a stand-in.
CORPORA = ("c4", "c4_unfiltered", "realnews")
TASKS = ("glue", "cnn_dm", "squad", "super_glue", "wmt_en_de", "wmt_en_fr", "wmt_en_ro")
_LAST_TABLE = 16


@dataclass(frozen=True)
class PaperTable:
    number: int
    rows: dict[str, str]
    """By arm. An arm that the table lacks has none."""


def read_paper_table(node: Node, arms: Collection[str]) -> PaperTable:
    given = node.fields("paper", ("table", "rows"))
    if "table" not in given:
        raise node.error('paper needs the number of its table, as in "table: 4".')
    if not 1 <= (number := scalars.whole(given["table"], "table")) <= _LAST_TABLE:
        raise given["table"].error(f"the T5 paper has Tables 1 to {_LAST_TABLE}, and no Table {number}.")
    rows = given["rows"].mapping("rows") if "rows" in given else {}
    return PaperTable(
        number,
        {replace(row, value=arm).choice("arm", arms): row.name("a row") for arm, row in rows.items()},
    )
