"""Pre-training objectives: tokens in, (inputs, targets) out. Pure NumPy, and blind to the architecture."""

from lightning_modules.objectives.deshuffling import Deshuffling
from lightning_modules.objectives.language_modeling import LM, PrefixLM
from lightning_modules.objectives.objective import Objective
from lightning_modules.objectives.spans import ReplaceSpans, SpanCorruption
from lightning_modules.objectives.token_noise import BertStyle, DropTokens, MassStyle

__all__ = [
    "LM",
    "BertStyle",
    "Deshuffling",
    "DropTokens",
    "MassStyle",
    "Objective",
    "PrefixLM",
    "ReplaceSpans",
    "SpanCorruption",
]

OBJECTIVES: dict[str, type[Objective]] = {
    "replace_spans": ReplaceSpans,
    "span_corruption": SpanCorruption,
    "drop_tokens": DropTokens,
    "bert_style": BertStyle,
    "mass_style": MassStyle,
    "deshuffling": Deshuffling,
    "prefix_lm": PrefixLM,
    "lm": LM,
}
