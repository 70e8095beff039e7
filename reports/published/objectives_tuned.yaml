extends: recipe.yaml
title: Which objective transfers best, when each has its own fine-tuning rate?
baseline: replace_spans
arms:
  replace_spans: {pretrain.objective: replace_spans}
  prefix_lm: {pretrain.objective: prefix_lm}
  deshuffling: {pretrain.objective: deshuffling}
  no_pretraining: {pretrain: null}
tune:
  trials: 4
  space:
    finetune.optimizer.lr: {low: 3e-3, high: 1e-1, log: true}
