# After the denoising half of Table 2 of the T5 paper.
title: Which architecture transfers best?
baseline: encoder_decoder
arms:
  encoder_decoder: {}
  shared_stacks: {model.share_stacks: true}
  half_depth: {model.layers: {times: 0.5}}
  decoder_only: {model.architecture: decoder_only}
  prefix_lm: {model.architecture: prefix_lm}
