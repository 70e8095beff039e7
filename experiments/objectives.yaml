# The paper's baseline objective and no pre-training stand beside the three rows of its table.
title: Which pre-training objective transfers best?
baseline: replace_spans
arms:
  replace_spans: {pretrain.objective: replace_spans}
  bert_style: {pretrain.objective: bert_style}
  prefix_lm: {pretrain.objective: prefix_lm}
  deshuffling: {pretrain.objective: deshuffling}
  no_pretraining: {pretrain: null}
paper:
  table: 4
  rows: {prefix_lm: Prefix language modeling, bert_style: BERT-style, deshuffling: Deshuffling}
