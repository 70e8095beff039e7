# The encoder sees the whole input, or only what is within a radius, as in LongT5, whose radius is 127.
title: What does local attention lose on long inputs?
scales:
  smoke: {model.local_radius: 8}
  demo: {model.local_radius: 8, pretrain: {input_length: 128, batch_size: 8, length_warmup: 0.3}}
  laptop:
    model.local_radius: 31
    pretrain: {corpus: wikipedia_en, input_length: 512, batch_size: 8, length_warmup: 0.3}
    finetune: {input_length: 512, batch_size: 8}
    tasks: [{name: scitldr, metrics: [rouge1, rouge2, rougeL]}, {name: squad, metrics: [token_f1, exact_match]}]
  gpu: &large
    model.local_radius: 127
    pretrain: {input_length: 2048, batch_size: 32}
    finetune: {input_length: 2048, batch_size: 32}
    tasks: [cnn_dm, squad]
  paper: *large
arms:
  full: {model.local_radius: null}
  local: {}
  narrow: {model.local_radius: {times: 0.25}}
