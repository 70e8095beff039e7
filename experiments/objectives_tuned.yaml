# The arms of objectives.yaml, each with its own fine-tuning rate for each task.
title: Which pre-training objective transfers best, when each is tuned?
baseline: replace_spans
arms:
  replace_spans: {pretrain.objective: replace_spans}
  bert_style: {pretrain.objective: bert_style}
  prefix_lm: {pretrain.objective: prefix_lm}
  deshuffling: {pretrain.objective: deshuffling}
  no_pretraining: {pretrain: null}
tune:
  trials: 6
  space:
    finetune.optimizer.lr: {low: 1e-3, high: 1e-1, log: true}
