from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from benchmark.speed.cases import Cases
from benchmark.speed.figures import DEMO, Round


@pytest.mark.parametrize(("needed", "tried"), [(1, [1, 1]), (2, [1, 2, 2]), (8, [1, 2, 4, 4])])
def test_a_gpu_gives_both_sides_the_fewest_parts_that_fit(tmp_path, needed, tried):
    seen = {"ours": [], "baseline": []}

    def side(name, least):
        def run(call):
            seen[name].append(parts := call.args[0].stage.parts)
            if parts < least:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return Round(1.0)

        return SimpleNamespace(run=run)

    cases = Cases(tmp_path, None, 1, side("ours", 1), side("baseline", needed))
    cases.on_gpu, cases.matmul_rate = True, lambda _: 1.0
    figures = cases.pretrain(replace(DEMO, pretrain=replace(DEMO.pretrain, parts=4)))
    assert [each.as_json().get("parts") for each in figures] == [needed if needed <= 4 else None] * 2
    assert seen == {"ours": tried, "baseline": tried}
