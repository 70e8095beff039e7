extends: recipe.yaml
title: Does the corruption rate matter?
baseline: rate_15
costs: [flops, target_length, step_time]
arms:
  rate_10: {pretrain.objective: {name: replace_spans, rate: 0.10}}
  rate_15: {pretrain.objective: {name: replace_spans, rate: 0.15}}
  rate_25: {pretrain.objective: {name: replace_spans, rate: 0.25}}
  rate_50: {pretrain.objective: {name: replace_spans, rate: 0.50}}
paper:
  table: 6
  rows: {rate_10: 10%, rate_15: 15%, rate_25: 25%, rate_50: 50%}
