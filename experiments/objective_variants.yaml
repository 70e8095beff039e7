title: Which variant of BERT's objective transfers best?
baseline: replace_spans
arms:
  bert_style: {pretrain.objective: bert_style}
  mass_style: {pretrain.objective: mass_style}
  replace_spans: {pretrain.objective: replace_spans}
  drop_tokens: {pretrain.objective: drop_tokens}
paper:
  table: 5
  rows:
    bert_style: BERT-style
    mass_style: MASS-style
    replace_spans: Replace corrupted spans
    drop_tokens: Drop corrupted tokens
