"""The base of our `evaluate` metrics, which need no hub."""

from typing import Any

import datasets
import evaluate


class LocalMetric(evaluate.Metric):
    """`compute(predictions=[text], references=[[text, ...]], labels=...)` gives `{"score": number}`."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=datasets.Features(self.inputs()))

    def inputs(self) -> dict[str, Any]:
        return {"predictions": datasets.Value("string"), "references": datasets.List(datasets.Value("string"))}

    def _compute(self, *, labels: list[str] | None = None, **inputs: Any) -> dict[str, float]:
        return {"score": float(self.measure(inputs["predictions"], inputs["references"], labels))}

    def measure(self, predictions: list[str], references: list[list[str]], labels: list[str] | None) -> float:
        raise NotImplementedError
