# The paper repeats only its baseline, ten times. That standard deviation is the "±" of the first row.
title: How much does the baseline vary, and how much does pre-training give?
seeds: 10
arms:
  baseline: {}
  no_pretraining: {pretrain: null}
paper:
  table: 1
  rows: {baseline: Baseline average, no_pretraining: No pre-training}
