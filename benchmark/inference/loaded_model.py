"""What `load_model` gives."""

import json
import os
from collections.abc import Mapping, Sequence

from benchmark.errors import InputError
from benchmark.inference.export.folder import export_model, free_folder
from benchmark.inference.generation import Generation
from benchmark.inference.trained_model import TrainedModel


class LoadedModel:
    """One seed of one arm, as it was scored on one task."""

    def __init__(self, model: TrainedModel) -> None:
        self._model, self._generation = model, Generation(model.job, model.set)

    def generate(self, texts: Sequence[str | Sequence[Mapping[str, str]]]) -> list[str]:
        """Its output for each text, to which the task's prefix is added. One text alone counts as a list of it.

        For a task with `messages`, each may also be a list of messages.
        """
        given = [texts] if isinstance(texts, str) else texts
        if not self._model.task.messages and not all(isinstance(text, str) for text in given):
            raise InputError(f'the task "{self._model.task.name}" has no messages, so each input must be a text.')
        if any(isinstance(text, Mapping) for text in given):
            raise InputError("each input is a whole conversation. Put this one in a list: generate([messages]).")
        inputs = [self._model.input_for(text if isinstance(text, str) else json.dumps(text)) for text in given]
        return [answer.prediction for answer in self._generation.answer(inputs)] if inputs else []

    def export(self, to: str | os.PathLike[str]) -> str:
        """As the command does. Gives a sentence on what it wrote."""
        return export_model(self._model, free_folder(to))

    def __repr__(self) -> str:
        return f"<model of arm {self._model.arm!r}, seed {self._model.seed}, task {self._model.task.name!r}>"
