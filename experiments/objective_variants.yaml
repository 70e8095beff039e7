title: Which variant of BERT's objective transfers best?
baseline: replace_spans
arms:
  bert_style: {pretrain.objective: bert_style}
  mass_style: {pretrain.objective: mass_style}
  replace_spans: {pretrain.objective: replace_spans}
  drop_tokens: {pretrain.objective: drop_tokens}
scales:  # the fine-tuning rates of objectives.yaml, for both arms that write the whole text
  demo:
    arms:
      bert_style: &demo
        for_task.punctuation.finetune.optimizer.lr: {times: 0.25}
        for_task.ending.finetune.optimizer.lr: {times: 0.5}
        for_task.gap.finetune.optimizer.lr: {times: 0.5}
      mass_style: *demo
  laptop:
    arms:
      bert_style: &laptop
        for_task.multi30k_de_en.finetune.optimizer.lr: {times: 0.5}
        for_task.punctuation.finetune.optimizer.lr: {times: 0.12}
      mass_style: *laptop
paper:
  table: 5
  rows:
    bert_style: BERT-style
    mass_style: MASS-style
    replace_spans: Replace corrupted spans
    drop_tokens: Drop corrupted tokens
