"""Short windows first. In them a model learns to use its input far sooner. Imports no torch."""

import math

SHORTEST_PIECE = 10  # tokens


def pieces_at(progress: float, input_length: int) -> int:
    """Into how many pieces a window is cut, when this share of the warm-up is done. They lengthen geometrically."""
    return math.ceil(max(1, input_length // SHORTEST_PIECE) ** max(0.0, 1 - progress))
