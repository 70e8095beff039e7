"""Corpora and tasks that an experiment can name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.data import reviews
from benchmark.data.files import Files
from benchmark.errors import InputError

_SPLITS = ("train", "validation", "test")
_SUFFIXES = (".jsonl.gz", ".jsonl", ".csv", ".tsv")


@dataclass(frozen=True)
class Packaged:
    """Part of the reviews that are installed with the package."""

    name: str
    credit: str = reviews.CREDIT

    def splits(self, data_dir: Path | None, place: str, needed: str) -> dict[str, Files]:
        if self.name == "corpus":
            return {"train": Files((Path("corpus.jsonl"),), packaged=True)}
        return {split: Files((Path(f"{self.name}.{split}.jsonl"),), packaged=True) for split in _SPLITS}


@dataclass(frozen=True)
class InDataDir:
    """A folder of the user's `--data-dir`, with a file for each split."""

    folder: str
    credit: str

    def splits(self, data_dir: Path | None, place: str, needed: str) -> dict[str, Files]:
        candidates = [(split, Path(self.folder, split + suffix)) for split in _SPLITS for suffix in reversed(_SUFFIXES)]
        found = {
            split: Files((data_dir / path,)) for split, path in candidates if data_dir and (data_dir / path).is_file()
        }
        if needed not in found:
            raise InputError(
                f"{place}: its data is not {f'in {data_dir}' if data_dir else 'installed'}. Put a file for each "
                f"split, such as {needed}.jsonl, in DIR/{self.folder}, and pass --data-dir DIR or set BENCHMARK_DATA."
            )
        return found


@dataclass(frozen=True)
class CatalogueTask:
    source: Packaged | InDataDir
    definition: dict[str, Any]
    """The keys of a task in an experiment file."""


def _task(
    source: Packaged | InDataDir, input: str, target: str, metrics: list[str], labels: list[str] | None = None
) -> CatalogueTask:
    return CatalogueTask(source, {"input": input, "target": target, "metrics": metrics, "labels": labels})


_MULTI30K = InDataDir("multi30k", "Data: Multi30k (Elliott et al. 2016, 2017), for non-commercial research.")
_LANGUAGES = {"de": "German", "en": "English", "fr": "French"}

CORPORA: dict[str, Packaged | InDataDir] = {
    "reviews": Packaged("corpus"),
    "wikipedia_en": InDataDir("wikipedia_en", "Data: Wikipedia's contributors, CC BY-SA."),
    "web_unfiltered": InDataDir("web_unfiltered", "Data: WCXB (Foley 2026), CC BY 4.0."),
}

TASKS: dict[str, CatalogueTask] = {
    "sentiment": _task(
        Packaged("sentiment"), "sentiment: {text}", "{label}", ["accuracy", "nll"], ["negative", "positive"]
    ),
    "punctuation": _task(Packaged("sentences"), "punctuate: {bare}", "{text}", ["chrf", "nll"]),
    # Many endings are right, so the likelihood of the true one says more than any overlap with it.
    "ending": _task(Packaged("sentences"), "finish: {start}", "{ending}", ["nll", "bits_per_byte", "token_accuracy"]),
    "sst2": _task(
        InDataDir("sst2", "Data: SST-2 (Socher et al. 2013)."),
        "sst2 sentence: {sentence}",
        "{label}",
        ["accuracy"],
        ["negative", "positive"],
    ),
    "cola": _task(
        InDataDir("cola", "Data: CoLA (Warstadt et al. 2019), for research use."),
        "cola sentence: {sentence}",
        "{label}",
        ["matthews"],
        ["unacceptable", "acceptable"],
    ),
    "mrpc": _task(
        InDataDir("mrpc", "Data: MRPC (Dolan and Brockett 2005), for non-commercial use."),
        "mrpc sentence1: {sentence1} sentence2: {sentence2}",
        "{label}",
        ["f1", "accuracy"],
        ["not_equivalent", "equivalent"],
    ),
    "rte": _task(
        InDataDir("rte", "Data: the RTE challenges (Dagan et al. 2006 and later)."),
        "rte sentence1: {sentence1} sentence2: {sentence2}",
        "{label}",
        ["accuracy"],
        ["entailment", "not_entailment"],
    ),
    **{
        f"multi30k_{source}_{target}": _task(
            _MULTI30K,
            f"translate {_LANGUAGES[source]} to {_LANGUAGES[target]}: {{{source}}}",
            f"{{{target}}}",
            ["bleu", "chrf"],
        )
        for source, target in (("de", "en"), ("en", "de"), ("en", "fr"))
    },
}
