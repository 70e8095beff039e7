# One model learns the corpus and all tasks at once, for as long as the paper's two stages together.
title: At which rates should tasks be mixed?
scales:  # the lowest cap. As in the paper one task must be far smaller than it, or all rates would be equal.
  smoke:
    pretrain.mixture.cap: 32
    tasks: [{name: sentiment, settings: {finetune.train_limit: 8}}, punctuation]
  demo:
    pretrain.mixture.cap: 1000
    tasks: [sentiment, {name: punctuation, settings: {finetune.train_limit: 250}}, ending]
  laptop:
    pretrain.mixture.cap: 2048
    tasks:
      - {name: sst2, settings: {finetune.train_limit: 512}}
      - multi30k_de_en
      - {name: squad, settings: {finetune: {input_length: 384, batch_size: 16}}}
  gpu: {pretrain.mixture.cap: 16_384}
  paper: {pretrain.mixture.cap: 65_536}
arms:
  pretrain_then_finetune: {}
  cap_1x: &multitask {finetune: null, pretrain.mixture.tasks: all, pretrain.budget: {times: 1.5}}
  cap_2x: {<<: *multitask, pretrain.mixture.cap: {times: 2}}
  cap_4x: {<<: *multitask, pretrain.mixture.cap: {times: 4}}
  cap_8x: {<<: *multitask, pretrain.mixture.cap: {times: 8}}
  cap_16x: {<<: *multitask, pretrain.mixture.cap: {times: 16}}
  cap_32x: {<<: *multitask, pretrain.mixture.cap: {times: 32}}
  temperature_2: {<<: *multitask, pretrain.mixture: {cap: {times: 32}, temperature: 2}}
  temperature_4: {<<: *multitask, pretrain.mixture: {cap: {times: 32}, temperature: 4}}
  temperature_8: {<<: *multitask, pretrain.mixture: {cap: {times: 32}, temperature: 8}}
  equal: {<<: *multitask, pretrain.mixture.rule: equal}
paper:
  table: 11
  rows:
    pretrain_then_finetune: Baseline (pre-train/fine-tune)
    equal: Equal
    cap_1x: Examples-proportional, K=2^16
    cap_2x: Examples-proportional, K=2^17
    cap_4x: Examples-proportional, K=2^18
    cap_8x: Examples-proportional, K=2^19
    cap_16x: Examples-proportional, K=2^20
    cap_32x: Examples-proportional, K=2^21
    temperature_2: Temperature-scaled, T=2
    temperature_4: Temperature-scaled, T=4
    temperature_8: Temperature-scaled, T=8
