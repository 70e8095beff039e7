"""What must hold in every architecture."""

import math

import numpy as np
import pytest
import torch

from lightning_modules import ModelConfig, Pair

LINEAR = {"output_layer": "linear", "tie_embeddings": False}
WITH_OPTIONS = pytest.mark.parametrize(
    "options",
    [
        {},
        {"positions": "rotary", "feed_forward": "geglu", "head_width": 6, "adapter_size": 5, "coverage": 1},
        {"positions": "learned", "max_positions": 20, "cross_attention": "first", "attention": "dot"} | LINEAR,
    ],
    ids=["as in t5", "with options", "as in the course"],
)


def logits(model, pairs, pack=True):
    return model(model.collate(pairs, pack=pack)).detach()


def loss_and_gradients(model, pairs, pack):
    loss, _ = model.loss(model.collate(pairs, pack=pack))
    return loss, torch.autograd.grad(loss, list(model.parameters()))


def changed(tokens, position):
    other = tokens.copy()
    other[position] = 3 if tokens[position] != 3 else 4
    return other


def test_labels_are_each_target_and_its_end_token(architecture, tiny_model, pairs):
    labels = tiny_model(architecture).collate(pairs).labels_N
    assert labels.tolist() == [token for pair in pairs for token in (*pair.targets, 1)]


@WITH_OPTIONS
def test_packing_saves_rows_and_changes_neither_loss_nor_gradients(transformer, tiny_model, pairs, options):
    model = tiny_model(transformer, **options)
    batch = model.collate(pairs)
    layout = batch.target_layout if transformer == "encoder_decoder" else batch.layout
    assert len(layout.examples_RL) < len(pairs)
    packed, unpacked = (loss_and_gradients(model, pairs, pack) for pack in (True, False))
    torch.testing.assert_close(packed[0], unpacked[0])
    torch.testing.assert_close(packed[1], unpacked[1], rtol=1e-4, atol=1e-4)


@WITH_OPTIONS
@pytest.mark.parametrize("pack", [True, False])
def test_an_example_scores_the_same_alone_as_in_any_batch(architecture, tiny_model, pack, options):
    model, rng = tiny_model(architecture, **options), np.random.default_rng(0)
    for longest in (2, 3, 5, 9, 17, 40):
        pairs = [Pair(*(rng.integers(3, 64, rng.integers(longest)) for _ in range(2))) for _ in range(7)]
        alone = torch.cat([logits(model, [pair]) for pair in pairs])
        torch.testing.assert_close(logits(model, pairs, pack), alone, rtol=1e-4, atol=1e-5)


@WITH_OPTIONS
def test_training_and_inference_compute_the_same_logits(architecture, tiny_model, pairs, options):
    model = tiny_model(architecture, **options)
    in_training = logits(model, pairs)
    with torch.inference_mode():
        torch.testing.assert_close(logits(model.eval(), pairs), in_training, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("pack", [True, False])
@pytest.mark.parametrize("training", [True, False])
def test_a_target_changes_only_the_later_logits_of_its_own_example(architecture, tiny_model, pairs, pack, training):
    model = tiny_model(architecture).train(training)
    with torch.set_grad_enabled(training):
        before, start = logits(model, pairs, pack), 0
        for number, (inputs, targets) in enumerate(pairs):
            for position in range(len(targets)):
                others = [*pairs[:number], Pair(inputs, changed(targets, position)), *pairs[number + 1 :]]
                moved = (logits(model, others, pack) != before).any(dim=1).nonzero().flatten().tolist()
                assert moved == list(range(start + position + 1, start + len(targets) + 1))
            start += len(targets) + 1


def test_every_input_reaches_the_first_logit(architecture, tiny_model, pairs):
    model, (inputs, targets) = tiny_model(architecture), pairs[2]
    before = logits(model, [pairs[2]])[0]
    for position in range(len(inputs)):
        assert not torch.equal(logits(model, [Pair(changed(inputs, position), targets)])[0], before)


@WITH_OPTIONS
@torch.inference_mode()
def test_cached_logits_equal_uncached_while_rows_are_reordered_and_dropped(architecture, tiny_model, pairs, options):
    model, rng = tiny_model(architecture, **options).eval(), np.random.default_rng(0)
    pairs = [Pair(pair.inputs, rng.integers(3, 64, 140)) for pair in pairs]
    uncached = logits(model, pairs).unflatten(0, (len(pairs), -1))
    decoding, rows = model.start_decoding([pair.inputs for pair in pairs]), list(range(len(pairs)))
    for position in range(140):
        if keep := {2: [7, 3, 3, 0, 5], 5: [4, 1, 0]}.get(position):
            decoding.keep(torch.tensor(keep))
            rows = [rows[row] for row in keep]
        torch.testing.assert_close(decoding.logits_BV, uncached[rows, position], rtol=1e-4, atol=1e-4)
        decoding.advance(torch.tensor([pairs[row].targets[position] for row in rows]))


@pytest.mark.parametrize("architecture", ["encoder_decoder", "decoder_only", "prefix_lm", "lstm", "lstm_attention"])
@pytest.mark.parametrize("options", [{}, LINEAR])
def test_the_loss_is_cross_entropy_plus_the_squared_log_normaliser(architecture, tiny_model, pairs, options):
    model = tiny_model(architecture, z_loss=0.5, **options)
    batch, logits_NV = model.collate(pairs), logits(model, pairs)
    nll = torch.nn.functional.cross_entropy(logits_NV, batch.labels_N, reduction="sum")
    torch.testing.assert_close(model.loss(batch), (nll + 0.5 * logits_NV.logsumexp(-1).square().sum(), nll))


# Not tied, wide and shallow at once: there T5's initialisation favours the token just read, and the loss starts higher.
@pytest.mark.parametrize(
    ("layers", "d_model", "tie_embeddings"),
    [(2, 64, True), (2, 128, True), (4, 256, True), (2, 64, False), (4, 256, False), (2, 512, False)],
)
def test_the_first_loss_is_near_that_of_a_uniform_guess(transformer, layers, d_model, tie_embeddings):
    torch.manual_seed(0)
    config = ModelConfig(transformer, layers, d_model=d_model, d_ff=d_model, heads=4, tie_embeddings=tie_embeddings)
    model, rng = config.build(4096), np.random.default_rng(0)
    batch = model.collate([Pair(rng.integers(3, 4096, 12), rng.integers(3, 4096, 15)) for _ in range(4)])
    with torch.no_grad():
        assert model.loss(batch)[1].item() / 64 == pytest.approx(math.log(4096), abs=1.5)


@WITH_OPTIONS
def test_attention_to_an_empty_input_gives_queries_and_keys_no_gradient(tiny_model, pairs, options):
    """The softmax over one key is constant. Adafactor and Muon would scale any rounding error up to a full step."""
    model = tiny_model(**options)
    loss, _ = model.loss(model.collate([Pair(pair.inputs[:0], pair.targets) for pair in pairs]))
    loss.backward()
    for attention in model.decoder.cross_attention:
        assert attention.query.weight.grad.count_nonzero() == attention.key.weight.grad.count_nonzero() == 0
        assert attention.value.weight.grad.any()


@WITH_OPTIONS
def test_feeding_other_tokens_is_teacher_forcing_on_them_with_the_old_labels(architecture, tiny_model, pairs, options):
    model, others = tiny_model(architecture, **options), [Pair(inputs, targets[::-1]) for inputs, targets in pairs]
    batch = model.collate(pairs).feeding(model.collate(others).labels_N)
    assert batch.labels_N.equal(model.collate(pairs).labels_N)
    assert model(batch).equal(logits(model, others))


def test_the_bottleneck_hides_every_encoder_position_but_the_first(tiny_model, pairs):
    def logits_when_moved(model, position):
        shift = torch.zeros(len(pairs[2].inputs) + 1, 1).index_fill(0, torch.tensor(position), 1.0)
        with model.encoder.norm.register_forward_hook(lambda module, inputs, output: output + shift):
            return logits(model, [pairs[2]])

    for seen, expected in (("all", list(range(8))), ("first", [0])):
        model = tiny_model(cross_attention=seen)
        before = logits(model, [pairs[2]])
        assert [at for at in range(8) if not logits_when_moved(model, at).equal(before)] == expected


def test_an_explanation_has_a_row_for_each_target_and_a_column_for_each_input(architecture, tiny_model, pairs):
    model = tiny_model(architecture).eval()
    attention, p_gen = model.explain(model.collate([pairs[2]]))
    assert (p_gen is not None) == (architecture == "pointer_generator")
    if architecture == "lstm":
        assert attention is None
    else:
        assert attention.shape == (*((1, 1) if model.config.family.is_recurrent else (2, 4)), 6, 8)
        sums = attention.sum(-1)
        assert sums.allclose(torch.tensor(1.0)) if model.config.encoder_depth else (sums < 1).all()


def test_unknown_words_of_a_pair_are_read_as_the_unknown_token(architecture, tiny_model):
    model = tiny_model(architecture)
    marked, plain = (
        logits(model, [Pair(np.array([5, first, 6, second]), np.array([second, 7]))])
        for first, second in ((-1, -2), (2, 2))
    )
    # The pointer-generator moves the chance of copying them from the unknown token to their own ids.
    assert marked[:, 3:64].equal(plain[:, 3:64])
    assert marked.shape[1] == (66 if model.copies else 64)
