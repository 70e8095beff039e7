# A language is drawn in proportion to its size to the power of 1 / temperature. mT5's exponent is 0.3.
title: How should large and small languages be mixed?
scales:
  smoke:  # no other language is packaged, so a smaller corpus in another style stands in
    pretrain: {mixture.corpora: [snippets], corpus.tokens: 1_000_000}
  demo: {pretrain.mixture.corpora: [snippets]}
  gpu: &captions  # mC4's languages, such as hf:allenai/c4:de, differ in size only if all of each is read
    tokenizer.pretrained: null
    pretrain.mixture.corpora: [multi30k_de, multi30k_fr]
    tasks: [sst2, multi30k_en_de, multi30k_en_fr]
  paper: *captions
  laptop: {<<: *captions, pretrain.corpus: wikipedia_en}
arms:
  proportional: {}
  exponent_0.7: {pretrain.mixture.temperature: 1.4286}
  exponent_0.3: {pretrain.mixture.temperature: 3.3333}
  equal: {pretrain.mixture.rule: equal}
