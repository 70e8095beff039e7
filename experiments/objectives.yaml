# After Table 4 of the T5 paper, with its baseline objective and no pre-training beside it.
title: Which pre-training objective transfers best?
baseline: replace_spans
arms:
  replace_spans: {pretrain.objective: replace_spans}
  bert_style: {pretrain.objective: bert_style}
  prefix_lm: {pretrain.objective: prefix_lm}
  deshuffling: {pretrain.objective: deshuffling}
  no_pretraining: {pretrain: null}
