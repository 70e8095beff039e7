# Sizes are the paper's ratios: 4/3 as wide, and 4/3 or 8/3 as deep. An arm that trains on more tokens reads more.
title: How are four times the compute best spent?
scales:
  smoke: {model: {d_model: 48, heads: 3}}  # so that 4/3 of both are whole numbers
arms:
  baseline: {}
  steps_4x: {pretrain: {budget: {times: 4}, corpus.tokens: {times: 4}}, finetune.budget: {times: 4}}
  batch_4x: {pretrain: {batch_size: {times: 4}, corpus.tokens: {times: 4}}, finetune.batch_size: {times: 4}}
  size_2x_steps_2x:
    model: &wider {d_model: {times: 1.3333}, d_ff: {times: 1.3333}, heads: {times: 1.3333}, layers: {times: 1.3333}}
    pretrain: {budget: {times: 2}, corpus.tokens: {times: 2}}
    finetune.budget: {times: 2}
  size_4x: {model: {<<: *wider, layers: {times: 2.6667}}}
  ensemble_4x: {ensemble: {members: 4, from: pretrain}}
  ensemble_4x_finetune_only: {ensemble: {members: 4, from: finetune}}
paper:
  table: 13
  rows:
    baseline: Baseline
    steps_4x: 1x size, 4x training steps
    batch_4x: 1x size, 4x batch size
    size_2x_steps_2x: 2x size, 2x training steps
    size_4x: 4x size, 1x training steps
    ensemble_4x: 4x ensembled
    ensemble_4x_finetune_only: 4x ensembled, fine-tune only
