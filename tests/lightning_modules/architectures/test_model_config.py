import pytest
import torch

from lightning_modules import ModelConfig
from lightning_modules.vocabulary import embedding_rows

SMALL = {"layers": 6, "d_model": 512, "d_ff": 2048, "heads": 8}


def built_size(config, rows):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in config.build(rows).parameters())


@pytest.mark.parametrize(
    ("settings", "parameters"),
    [
        ({}, 222_903_552),
        ({"share_stacks": True}, 137_949_312),
        ({"layers": 6}, 123_790_080),
        ({"architecture": "decoder_only"}, 109_628_544),
        ({"architecture": "prefix_lm"}, 109_628_544),
        ({"tie_embeddings": False}, 222_903_552 + 32_128 * 768),
        ({"tie_embeddings": False, "share_stacks": True}, 137_949_312 + 32_128 * 768),
        (SMALL, 60_506_624),
    ],
    ids=str,
)
def test_parameter_counts_match_t5(settings, parameters):
    config, rows = ModelConfig(**settings), embedding_rows(32_100)
    assert config.parameter_count(rows) == built_size(config, rows) == parameters


@pytest.mark.parametrize("tie_embeddings", [True, False])
def test_the_count_holds_for_stacks_of_unequal_depth(architecture, tie_embeddings):
    config = ModelConfig(architecture, encoder_layers=3, decoder_layers=1, d_ff=100, tie_embeddings=tie_embeddings)
    assert config.parameter_count(192) == built_size(config, 192)


@pytest.mark.parametrize("tie_embeddings", [True, False])
@pytest.mark.parametrize("share_stacks", [True, False])
def test_sharing_stacks_and_tying_embeddings_are_separate_switches(tiny_model, pairs, share_stacks, tie_embeddings):
    model = tiny_model(share_stacks=share_stacks, tie_embeddings=tie_embeddings)
    encoder, decoder = set(model.encoder.parameters()), set(model.decoder.parameters())
    all_but_cross_attention = decoder - set(model.decoder.cross_attention.parameters())
    assert encoder & decoder == (all_but_cross_attention if share_stacks else set())

    model.loss(model.collate(pairs))[0].backward()
    assert all(parameter.grad.any() for parameter in model.parameters())
    # Id 2 is never read, so its embedding can learn only as part of the output layer.
    assert model.embedding.table.weight.grad[2].any() == tie_embeddings


def test_shared_stacks_compute_what_two_equal_stacks_do(tiny_model, pairs):
    shared, separate = tiny_model(share_stacks=True), tiny_model()
    separate.load_state_dict(shared.state_dict())
    torch.testing.assert_close(shared(shared.collate(pairs)), separate(separate.collate(pairs)))
