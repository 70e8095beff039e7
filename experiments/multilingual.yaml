# A language is drawn in proportion to its size to the power of 1 / temperature. mT5's exponent is 0.3.
title: How should large and small languages be mixed?
scales:
  smoke:  # no other language is packaged, so a smaller corpus in another style stands in
    pretrain: {mixture.corpora: [snippets], corpus.tokens: 1_000_000}
  demo: {pretrain.mixture.corpora: [snippets]}
  laptop:
    pretrain.mixture.corpora: [multi30k_de, multi30k_fr]
    tasks: [sst2, multi30k_en_de, multi30k_en_fr]
  gpu: &large
    tokenizer: {pretrained: null, vocab_size: 64_000}
    pretrain: {mixture.corpora: [mc4_de, mc4_ro], corpus.tokens: 40_000_000_000}
    tasks: [glue, wmt_en_de, wmt_en_ro]
  paper: *large
arms:
  proportional: {}
  exponent_0.7: {pretrain.mixture.temperature: 1.4286}
  exponent_0.3: {pretrain.mixture.temperature: 3.3333}
  equal: {pretrain.mixture.rule: equal}
