# Each arm is one change to the arm `transformer` of translation.yaml. An optimizer brings its usual rate, untuned.
extends: translation.yaml
title: Why does the Transformer translate badly with Adam?
drop: all
baseline: adam
quoted: null
settings:
  model: {architecture: encoder_decoder, heads: 8, d_ff: 512, dropout: 0.1, positions: learned, max_positions: 32}
arms:
  adam: {}
  lower_rate: {finetune.optimizer.lr: 1e-3}
  faster_embeddings: {finetune.optimizer.embedding_factor: 10}
  qk_norm: {model.qk_norm: true}
  adafactor: {finetune.optimizer: {name: adafactor, lr: 0.01, schedule: linear}}
  muon: {finetune.optimizer: {name: muon, lr: 0.02, schedule: trapezoid}}
