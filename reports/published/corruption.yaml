extends: recipe.yaml
title: Do the corruption rate and the span length matter?
baseline: rate_15
costs: [flops, target_length, step_time]
arms:
  rate_10: {pretrain.objective: {name: replace_spans, rate: 0.10}}
  rate_15: {pretrain.objective: {name: replace_spans, rate: 0.15}}
  rate_25: {pretrain.objective: {name: replace_spans, rate: 0.25}}
  rate_50: {pretrain.objective: {name: replace_spans, rate: 0.50}}
  span_3: {pretrain.objective: {name: span_corruption, mean_span: 3}}
  span_10: {pretrain.objective: {name: span_corruption, mean_span: 10}}
