"""Any model of transformers as one of our architectures.

Tensor names: B examples, L their padded length, N target tokens, V vocabulary.
"""
