title: Does it hurt to repeat the corpus?
scales:  # budgets of a multiple of 4,096 examples
  smoke: {pretrain: {budget: {steps: 16}, batch_size: 256, input_length: 16, corpus.tokens: 70_000}}
  laptop: {pretrain.corpus: reviews, tasks: [punctuation, ending, gap]}  # the scale's corpus starts with captions alone
arms:
  no_repeats: {}
  repeats_64: {pretrain.repeats: 64}
  repeats_256: {pretrain.repeats: 256}
  repeats_1024: {pretrain.repeats: 1024}
  repeats_4096: {pretrain.repeats: 4096}
paper:
  table: 9
  rows:
    no_repeats: Full data set (0 repeats)
    repeats_64: 2^29 tokens (64 repeats)
    repeats_256: 2^27 tokens (256 repeats)
    repeats_1024: 2^25 tokens (1024 repeats)
    repeats_4096: 2^23 tokens (4096 repeats)
