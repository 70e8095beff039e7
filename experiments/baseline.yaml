# The paper repeats only its baseline, ten times. That standard deviation is the "±" of the first row.
title: How much does the baseline vary, and how much does pre-training give?
seeds: 10
arms:
  baseline: {}
  no_pretraining: {pretrain: null}
scales:  # each arm's best fine-tuning rates on seeds from 100, as multiples of the baseline's
  demo:
    arms:
      no_pretraining:
        for_task.ending.finetune.optimizer.lr: {times: 4}
        for_task.gap.finetune.optimizer.lr: {times: 4}
  laptop:
    arms:
      no_pretraining:
        for_task.multi30k_de_en.finetune.optimizer.lr: {times: 2}
        for_task.ending.finetune.optimizer.lr: {times: 16}
        for_task.gap.finetune.optimizer.lr: {times: 16}
paper:
  table: 1
  rows: {baseline: Baseline average, no_pretraining: No pre-training}
