title: Which architecture transfers best?
baseline: encoder_decoder/denoising
grid:
  architecture:
    encoder_decoder: {}
    shared_stacks: {model.share_stacks: true}
    half_depth: {model.layers: {times: 0.5}}
    decoder_only: {model.architecture: decoder_only}
    prefix_lm: {model: {architecture: prefix_lm, init: t5}}  # mimetic weights keep it on the plateau
  objective:
    denoising: {pretrain.objective: replace_spans}
    lm: {pretrain.objective: prefix_lm}
arms:
  decoder_only/lm: {pretrain.objective: lm}  # with no prefix to attend to, it predicts the whole text
scales:
  demo:  # single stacks leave the plateau late, and sooner at half the rate
    pretrain.budget.steps: 1728
    arms:
      decoder_only/denoising: &slower {pretrain.optimizer.lr: {times: 0.5}}
      prefix_lm/denoising: *slower
paper:
  table: 2
  rows:
    encoder_decoder/denoising: Encoder-decoder / Denoising
    shared_stacks/denoising: Enc-dec, shared / Denoising
    half_depth/denoising: Enc-dec, 6 layers / Denoising
    decoder_only/denoising: Language model / Denoising
    prefix_lm/denoising: Prefix LM / Denoising
    encoder_decoder/lm: Encoder-decoder / LM
    shared_stacks/lm: Enc-dec, shared / LM
    half_depth/lm: Enc-dec, 6 layers / LM
    decoder_only/lm: Language model / LM
    prefix_lm/lm: Prefix LM / LM
