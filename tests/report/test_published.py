import pytest
from rich.console import Console

from benchmark.sweep.reporting import Stated, publish_again
from tests.harness import ROOT

PUBLISHED = ROOT / "reports/published"
NAMES = sorted(str(record.parent.relative_to(PUBLISHED)) for record in PUBLISHED.rglob("report.json"))


@pytest.mark.parametrize("name", NAMES)
def test_a_published_table_follows_from_its_committed_scores(name, tmp_path):
    rebuilt = publish_again(PUBLISHED / name, Stated(), tmp_path, Console(quiet=True))
    for table in ("table.md", "table.tex"):
        assert (rebuilt / table).read_text() == (PUBLISHED / name / table).read_text()
