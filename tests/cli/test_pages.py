"""The manual: its examples are valid, its links hold, and it leaves nothing out."""

import json
import re
import shlex

import pytest
from typer.main import get_command

from benchmark.cli import app
from benchmark.data.catalogue.corpora import CORPORA
from benchmark.data.catalogue.tasks import TASKS
from benchmark.metrics import METRICS
from tests.support.harness import ROOT, Project

EXPERIMENTS, DATA, COMMANDS, INSTRUCTIONS, DECODERS = (
    (ROOT / f"docs/{name}.md").read_text(encoding="utf-8")
    for name in ("experiments", "data", "commands", "instructions", "language_models")
)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "reports/README.md"]
FILES = {
    "notes.txt": "a note\n",
    "chats.jsonl": '{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}\n',
    "train.csv": "subject,body,queue\nRefund,Charged twice,billing\n",
    "dev.csv": "subject,body,queue\nLogin,It fails,support\n",
    **{f"{split}.{language}": f"{split} {language}\n" for split in ("train", "dev") for language in ("de", "en")},
}


@pytest.mark.parametrize(
    "text",
    re.findall(r"```yaml\n(.*?)```", EXPERIMENTS + DATA + INSTRUCTIONS + DECODERS, re.S),
    ids=lambda text: text[:30],
)
def test_an_example_file_plans_without_a_warning(tmp_path, text):
    for model in re.findall(r"model.pretrained: (\S+)", text):
        from tests.support.t5_models import cached_or_skip  # which imports torch

        cached_or_skip(model)
    for name, content in (FILES | {"example.yaml": text}).items():
        (tmp_path / name).write_text(content)
    done = Project(tmp_path).command("plan", "example.yaml", "--json")
    assert len(json.loads(done.stdout)["arms"]) > 1
    assert done.stderr == ""


@pytest.mark.parametrize("command", re.findall(r"^ablation-bench (plan .*)$", COMMANDS, re.M))
def test_an_example_plan_works(tmp_path, command):
    assert Project(tmp_path).command(*shlex.split(command)).stderr == ""


def test_the_page_has_exactly_the_verbs_and_flags_that_exist():
    verbs = get_command(app).commands
    flags = {flag for verb in verbs.values() for option in verb.params for flag in option.opts if flag[:2] == "--"}
    assert set(re.findall(r"--[a-z][a-z-]+", COMMANDS)) == flags
    assert [verb for verb in verbs if f"\n| `{verb}" not in COMMANDS] == []


def test_the_catalogue_and_the_metrics_are_all_described():
    assert [name for name in (*CORPORA, *TASKS, *METRICS) if f"`{name}`" not in DATA] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    def leads_somewhere(file, heading):
        target = page.parent / file if file else page
        if not (target.exists() and heading):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
        return heading in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]

    links = re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(*link)] == []
