"""Scheduled sampling (Bengio et al. 2015): in training, the decoder reads some of its own tokens.

They are drawn in one extra pass under teacher forcing (Duckworth et al. 2019), so that every architecture still takes
a whole target at once. A drawn token therefore follows the true ones before it, and not other drawn ones.
"""

import torch

from lightning_modules.architectures.architecture import Architecture, Batch


@torch.no_grad()
def with_own_tokens(model: Architecture, batch: Batch, share: float, vocabulary_size: int) -> Batch:
    """The labels stay the true ones."""
    is_drawn_N = torch.rand(len(batch.labels_N), device=batch.labels_N.device) < share
    sums_MV = model(batch)[is_drawn_N, : model.writable(vocabulary_size)].float().softmax(-1).cumsum(-1)
    # Autocast keeps the weights that it has cast, and these have no gradient.
    torch.clear_autocast_cache()
    # One random number a token, where torch.multinomial takes one for every word of the vocabulary.
    drawn_M1 = torch.searchsorted(sums_MV, torch.rand_like(sums_MV[:, -1:]) * sums_MV[:, -1:])
    drawn_M = drawn_M1[:, 0].clamp(max=sums_MV.shape[1] - 1)  # a diverged model's NaN sorts past the end
    return batch.feeding(model.as_fed(batch.labels_N.masked_scatter(is_drawn_N, drawn_M)))
