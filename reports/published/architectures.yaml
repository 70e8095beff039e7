# As in the paper, all but half_depth have about the baseline's FLOPs, and all but the baseline about one stack's parameters.
extends: recipe.yaml
title: Which architecture transfers best after denoising?
settings: {pretrain.budget.steps: 1728}  # single stacks leave the plateau late
arms:
  encoder_decoder: {}
  shared_stacks: {model.share_stacks: true}
  half_depth: {model.layers: {times: 0.5}}
  # On seeds from 100, these leave it sooner at half the rate, and prefix_lm only with T5's starting weights.
  decoder_only: {model.architecture: decoder_only, pretrain.optimizer.lr: 0.005}
  prefix_lm: {model: {architecture: prefix_lm, init: t5}, pretrain.optimizer.lr: 0.005}
tune:
  trials: 4
  space:
    finetune.optimizer.lr: {low: 0.003, high: 0.03, log: true}
paper:
  table: 2
  rows:
    encoder_decoder: Encoder-decoder / Denoising
    shared_stacks: Enc-dec, shared / Denoising
    half_depth: Enc-dec, 6 layers / Denoising
    decoder_only: Language model / Denoising
    prefix_lm: Prefix LM / Denoising
