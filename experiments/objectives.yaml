# The paper's baseline objective and no pre-training stand beside the three rows of its table.
title: Which pre-training objective transfers best?
baseline: replace_spans
arms:
  replace_spans: {pretrain.objective: replace_spans}
  bert_style: {pretrain.objective: bert_style}
  prefix_lm: {pretrain.objective: prefix_lm}
  deshuffling: {pretrain.objective: deshuffling}
  no_pretraining: {pretrain: null}
scales:  # each arm's best fine-tuning rates on seeds from 100, as multiples of the baseline's
  demo:
    arms:
      bert_style:
        for_task.punctuation.finetune.optimizer.lr: {times: 0.25}
        for_task.ending.finetune.optimizer.lr: {times: 0.5}
        for_task.gap.finetune.optimizer.lr: {times: 0.5}
      prefix_lm:
        for_task.ending.finetune.optimizer.lr: {times: 0.25}
        for_task.gap.finetune.optimizer.lr: {times: 0.25}
      deshuffling:
        for_task.punctuation.finetune.optimizer.lr: {times: 0.06}
        for_task.ending.finetune.optimizer.lr: {times: 0.5}
        for_task.gap.finetune.optimizer.lr: {times: 0.5}
      no_pretraining:
        for_task.ending.finetune.optimizer.lr: {times: 4}
        for_task.gap.finetune.optimizer.lr: {times: 4}
  laptop:
    arms:
      bert_style:
        for_task.multi30k_de_en.finetune.optimizer.lr: {times: 0.5}
        for_task.punctuation.finetune.optimizer.lr: {times: 0.12}
      prefix_lm:
        for_task.ending.finetune.optimizer.lr: {times: 0.25}
        for_task.gap.finetune.optimizer.lr: {times: 0.5}
      deshuffling:
        for_task.punctuation.finetune.optimizer.lr: {times: 0.5}
        for_task.ending.finetune.optimizer.lr: {times: 2}
      no_pretraining:
        for_task.multi30k_de_en.finetune.optimizer.lr: {times: 2}
        for_task.ending.finetune.optimizer.lr: {times: 16}
        for_task.gap.finetune.optimizer.lr: {times: 16}
paper:
  table: 4
  rows: {prefix_lm: Prefix language modeling, bert_style: BERT-style, deshuffling: Deshuffling}
