extends: recipe.yaml
title: Which architecture transfers best after denoising?
baseline: encoder_decoder
settings: {pretrain.objective: replace_spans}
arms:
  encoder_decoder: {}
  shared_stacks: {model.share_stacks: true}
  half_depth: {model.layers: {times: 0.5}}
  decoder_only: {model.architecture: decoder_only}
  prefix_lm: {model.architecture: prefix_lm}
paper:
  table: 2
  rows:
    encoder_decoder: Encoder-decoder / Denoising
    shared_stacks: Enc-dec, shared / Denoising
    half_depth: Enc-dec, 6 layers / Denoising
    decoder_only: Language model / Denoising
    prefix_lm: Prefix LM / Denoising
