import pytest
import torch


@pytest.mark.parametrize(
    "keeps",
    [
        [[0, 0, 1, 1, 2, 2], [1, 0, 3, 3, 4, 5], [0, 1, 4, 4]],  # as beams do
        [[2, 2, 0], [1, 2], [1, 1, 1, 0]],
        [[2, 2, 1, 1, 0, 0], [4, 5, 0, 1, 4, 4], [0, 5, 3]],
    ],
)
@pytest.mark.parametrize("advances_between", [True, False])
@torch.inference_mode()
def test_kept_rows_go_on_as_each_would_alone(tiny_model, transformer, pairs, keeps, advances_between):
    model, inputs = tiny_model(transformer).eval(), [pair.inputs for pair in pairs[:3]]
    decoding, histories = model.start_decoding(inputs), [(tokens, []) for tokens in inputs]
    for number, rows in enumerate(keeps):
        before = decoding.logits_BV
        decoding.keep(torch.tensor(rows))
        assert decoding.logits_BV.equal(before[rows])
        histories = [histories[row] for row in rows]
        if advances_between or rows is keeps[-1]:
            decoding.advance(written := 10 * (number + 1) + torch.arange(len(rows)))
            histories = [(given, [*fed, token]) for (given, fed), token in zip(histories, written, strict=True)]
    for logits, (given, fed) in zip(decoding.logits_BV, histories, strict=True):
        alone = model.start_decoding([given])
        for token in fed:
            alone.advance(token[None])
        torch.testing.assert_close(logits, alone.logits_BV[0], rtol=1e-4, atol=1e-4)
