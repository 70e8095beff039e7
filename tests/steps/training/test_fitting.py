"""What `fit` sets up for a GPU. The Trainer itself stays on the CPU."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import yaml
from pytorch_lightning import Callback, Trainer

from benchmark.steps.devices import claim_device
from benchmark.steps.step import Job, Spec
from benchmark.steps.training import fitting
from lightning_modules import Examples, ModelConfig, OptimizerConfig, PaddedModel, Seq2SeqData, Seq2SeqModule

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")

OFF, LENIENT, STRICT = range(3)
mode = torch.get_deterministic_debug_mode


@pytest.fixture(autouse=True)
def process(monkeypatch):
    monkeypatch.setattr(fitting, "Trainer", lambda **settings: Trainer(**settings | {"accelerator": "cpu"}))
    monkeypatch.setattr(torch.utils.deterministic, "fill_uninitialized_memory", True)
    yield
    torch.use_deterministic_algorithms(False)


def tiny(architecture="encoder_decoder", **settings):
    config = ModelConfig(architecture, 1, d_model=8, d_ff=8, heads=2)
    return Seq2SeqModule(config, 16, OptimizerConfig("adam"), steps=2, **settings)


def fit(module, folder, on_gpu, callbacks=()):
    data = Seq2SeqData([Examples([[3, 4, 5]], [[6, 7]])], 2)
    fitting.fit(module, data, list(callbacks), steps=2, accumulation=1, on_gpu=on_gpu, precision="fp32", folder=folder)
    return module


@pytest.mark.parametrize("on_gpu", [False, True])
def test_gradients_are_strictly_deterministic_on_a_gpu_and_the_optimizer_is_never_refused(on_gpu, tmp_path):
    module, in_backward, in_optimizer = tiny(), [], []

    class Noting(Callback):
        def on_before_optimizer_step(self, *_):
            in_optimizer.append(mode())

    module.model.encoder.norm.weight.register_hook(lambda _: in_backward.append(mode()))
    fit(module, tmp_path, on_gpu, [Noting()])
    assert (in_backward, in_optimizer) == (([STRICT] * 2, [LENIENT] * 2) if on_gpu else ([OFF] * 2, [OFF] * 2))


class Unruly(PaddedModel):
    """It attends, and uses `put_`, which torch's strict mode refuses on any device."""

    def __init__(self, config):
        super().__init__(config)
        self.table, self.modes = torch.nn.Embedding(16, 16), []

    def logits(self, source_BS, fed_BT):
        torch.zeros(1).put_(torch.tensor([0]), torch.ones(1))
        fed_B1TV = self.table(fed_BT)[:, None]
        mixed_B1TV = F.scaled_dot_product_attention(fed_B1TV, fed_B1TV, fed_B1TV, is_causal=True)
        mixed_B1TV.grad_fn.register_hook(lambda *_: self.modes.append(("attention", mode())))
        fed_B1TV.register_hook(lambda _: self.modes.append(("table", mode())))
        return mixed_B1TV[:, 0]


def test_a_plugin_may_use_any_operation_and_its_attention_is_still_exact(tmp_path):
    module = tiny()
    module.model = Unruly(module.model.config)
    with pytest.warns(UserWarning, match="put_ does not have a deterministic"):
        fit(module, tmp_path, on_gpu=True)
    assert module.model.modes == [("attention", STRICT), ("table", LENIENT)] * 2


def test_a_step_that_only_predicts_is_deterministic_too(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr("benchmark.steps.devices.prepare_process", lambda _: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=2**34))
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", (shares := []).append)
    claim_device(Job("", "", "", 0, Spec(), {}, on_gpu=True, gpu_memory=2**32))
    assert shares == [3.5 / 16]  # its quarter, less CUDA's own half GB
    assert mode() == LENIENT


@pytest.mark.parametrize(
    ("architecture", "on_gpu", "has_compiler", "compiles"),
    [
        ("prefix_lm", True, True, True),
        ("prefix_lm", False, True, False),
        ("prefix_lm", True, False, False),
        ("lstm", True, True, False),
    ],
    ids=["a GPU", "a CPU", "no compiler", "a recurrent model"],
)
def test_a_run_compiles_only_where_it_can(architecture, on_gpu, has_compiler, compiles, monkeypatch, tmp_path):
    parts = []
    monkeypatch.setattr(fitting, "can_compile", lambda _: has_compiler)
    monkeypatch.setattr("lightning_modules.transformer.stack.compiled", lambda part: parts.append(part) or part)
    module = fit(tiny(architecture, compiled_shapes="dynamic"), tmp_path, on_gpu)
    assert (bool(parts), module.compiled_shapes) == (compiles, "dynamic" if compiles else None)


@pytest.mark.parametrize("scale", ["gpu", "paper"])
def test_the_scales_for_a_gpu_compile(scale):
    assert yaml.safe_load((Path(__file__).parents[3] / f"experiments/scales/{scale}.yaml").read_text())["compile"]
