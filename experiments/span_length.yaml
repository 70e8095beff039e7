# After Table 7 of the T5 paper. The baseline chooses tokens independently, so most of its spans have one token.
title: Does the length of corrupted spans matter?
baseline: independent
arms:
  independent: {pretrain.objective: replace_spans}
  span_2: {pretrain.objective: {name: span_corruption, mean_span: 2}}
  span_3: {pretrain.objective: {name: span_corruption, mean_span: 3}}
  span_5: {pretrain.objective: {name: span_corruption, mean_span: 5}}
  span_10: {pretrain.objective: {name: span_corruption, mean_span: 10}}
