# After Table 6 of the T5 paper.
title: Does the corruption rate matter?
baseline: rate_15
arms:
  rate_10: {pretrain.objective: {name: replace_spans, rate: 0.10}}
  rate_15: {pretrain.objective: {name: replace_spans, rate: 0.15}}
  rate_25: {pretrain.objective: {name: replace_spans, rate: 0.25}}
  rate_50: {pretrain.objective: {name: replace_spans, rate: 0.50}}
