"""The text of a corpus or a split, as a step's recipe describes it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

from benchmark.data.c4_filter import C4Filter
from benchmark.data.examples import Example, Form
from benchmark.data.files import Files, content_hash
from benchmark.data.hub import HubSplit, read_hub
from benchmark.data.interleaving import interleave
from benchmark.data.reading import records
from benchmark.data.records import Record
from benchmark.data.splitting import splits_of
from benchmark.errors import InputError
from benchmark.experiment.preparing import hub_input
from benchmark.steps.job import Job


class Source:
    def __init__(self, job: Job, spec: dict[str, Any], context: dict[str, Any]) -> None:
        self._job, self._spec = job, spec
        folder = job.input("reviews") if "packaged" in spec else Path()
        self._files = Files(tuple(folder / path for path in context.get("paths", ())), spec.get("parallel"))
        self.place: str = context["place"]
        self._parts = [Source(job, *part) for part in zip(spec.get("parts", []), context.get("parts", []), strict=True)]
        self.cleaner = C4Filter(**spec["clean"]) if "clean" in spec else None

    def documents(self) -> Iterator[str]:
        """As they are stored, before any cleaning."""
        if self._parts:
            return chain.from_iterable(part.documents() for part in self._parts)
        if blend := self._spec.get("blend"):
            return interleave([self._documents(hub) for hub, _ in blend], [share for _, share in blend])
        return self._documents(self._spec.get("hub"))

    def examples(self, *, training: bool) -> Iterator[Example]:
        form = Form(**{field.name: self._spec.get(field.name) for field in fields(Form)})  # type: ignore[arg-type]
        found = partial(self._records, self._spec.get("hub"), form.columns, form.nested)
        if not (carved := self._spec.get("carved")):
            return form.examples(found(), training=training)
        splits = splits_of((record.values for _, record in found()), carved["inputs"], carved["group"])
        return form.examples(compress(found(), (each == carved["split"] for each in splits)), training=training)

    def check_unchanged(self) -> None:
        """Otherwise new text would be stored under the old text's id."""
        for part in self._parts:
            part.check_unchanged()
        for path, (_, expected) in zip(self._files.paths, self._spec.get("contents", []), strict=False):
            if content_hash(path) != expected:
                raise InputError(f"{path} changed while it was being read. Run the command again.")

    def _documents(self, hub: Sequence[Any] | None) -> Iterator[str]:
        column = self._spec["text"]
        texts = (record.values[column] for _, record in self._records(hub, [column], ()))
        return (text for text in texts if text.strip())

    def _records(
        self, hub: Sequence[Any] | None, columns: Sequence[str], nested: Collection[str]
    ) -> Iterator[tuple[object, Record]]:
        if hub is None:
            return records(self._files, columns, self._spec.get("encoding", "utf-8"), nested)
        source = HubSplit(*hub)
        pinned = self._job.workspace.result(self._job.inputs[hub_input(source)]) or {}
        # Only a task's training data is read more than once. A download would fetch all splits, whatever is asked for.
        stream = "text" in self._spec or source.split != "train"
        rows = read_hub(source, pinned["revision"], columns, nested, stream=stream)
        return ((source, record) for record in rows)
