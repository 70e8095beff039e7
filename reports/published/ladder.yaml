extends: recipe.yaml
title: Does the order of objectives hold as pre-training grows?
baseline: span_corruption
ladder:
  0.26M: {pretrain.budget.steps: 64}
  1M: {pretrain.budget.steps: 256}
  4.2M: {pretrain.budget.steps: 1024}
arms:
  span_corruption: {pretrain.objective: span_corruption}
  prefix_lm: {pretrain.objective: prefix_lm}
  deshuffling: {pretrain.objective: deshuffling}
  no_pretraining: {pretrain: null}
