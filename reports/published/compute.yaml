# Fine-tuning keeps its budget, since more of it would show the arm more examples.
extends: recipe.yaml
title: Do more steps, a larger model or an ensemble help?
arms:
  baseline: {}
  steps_4x: {pretrain: {budget: {times: 4}, corpus.tokens: {times: 4}}}
  size_4x: {model: {layers: 4, d_model: 96, d_ff: 192, heads: 6}}
  ensemble_4x: {ensemble: {members: 4, from: finetune}}
paper:
  table: 13
  rows:
    baseline: Baseline
    steps_4x: 1x size, 4x training steps
    size_4x: 4x size, 1x training steps
    ensemble_4x: 4x ensembled, fine-tune only
