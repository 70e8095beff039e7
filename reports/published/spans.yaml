extends: recipe.yaml
title: Does the length of corrupted spans matter?
baseline: span_3
costs: [flops, target_length, step_time]
settings:
  pretrain: {input_length: 128, batch_size: 8, length_warmup: 0.3, budget.steps: 1728}  # room and time for long spans
  # With these windows, independent tokens gain 0.40 nats on both tasks in 1,152 steps, on seed 100.
  tasks: [{name: ending, margin: 0.07}, {name: gap, margin: 0.08}]
arms:
  independent: {pretrain.objective: replace_spans}
  span_3: {pretrain.objective: {name: span_corruption, mean_span: 3}}
  span_10: {pretrain.objective: {name: span_corruption, mean_span: 10}}
paper:
  table: 7
  rows: {independent: Baseline (i.i.d.), span_3: 3, span_10: 10}
