# The baseline chooses tokens independently, so most of its spans have one token.
title: Does the length of corrupted spans matter?
baseline: independent
scales:  # longer inputs, and as many tokens in a step: 32 tokens have no room for spans of these lengths
  smoke: {pretrain.input_length: 128, pretrain.batch_size: 2}
  demo:  # the warm-up's pieces have no room either, and with less of it the plateau lasts longer
    pretrain: {input_length: 128, batch_size: 8, length_warmup: 0.3, budget.steps: 1728}
  laptop: {pretrain.length_warmup: 0.3}
costs: [flops, target_length, step_time]
arms:
  independent: {pretrain.objective: replace_spans}
  span_2: {pretrain.objective: {name: span_corruption, mean_span: 2}}
  span_3: {pretrain.objective: {name: span_corruption, mean_span: 3}}
  span_5: {pretrain.objective: {name: span_corruption, mean_span: 5}}
  span_10: {pretrain.objective: {name: span_corruption, mean_span: 10}}
paper:
  table: 7
  rows: {independent: Baseline (i.i.d.), span_2: 2, span_3: 3, span_5: 5, span_10: 10}
