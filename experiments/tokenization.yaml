# The byte arms read four times as many tokens at once, so about as much text, and pre-train for the baseline's FLOPs.
title: Subwords or bytes?
settings:
  pretrain: {objective: span_corruption, budget: {flops: baseline}}
arms:
  subwords: {}
  bytes: &bytes
    tokenizer: {kind: bytes, pretrained: null}
    pretrain.input_length: {times: 4}
    finetune: {input_length: {times: 4}, target_length: {times: 4}}
    evaluate.max_length: {times: 4}
  long_spans: &long_spans {<<: *bytes, pretrain.objective.mean_span: 20}
  byt5:  # and an encoder three times as deep as the decoder
    <<: *long_spans
    model: {encoder_layers: {times: 1.5}, decoder_layers: {times: 0.5}}
scales:
  smoke: &short {pretrain.input_length: 64, tasks: [sentiment, punctuation]}  # room for several spans of 20
  demo: {<<: *short, pretrain.batch_size: 16, pretrain.length_warmup: 0.3}
  laptop:  # a likelihood by the byte, since the arms' tokens differ
    pretrain.length_warmup: 0.3
    tasks: [multi30k_de_en, punctuation, {name: ending, metrics: [bits_per_byte]}]
