extends: translation
title: Tuned alike, does the Transformer match the LSTM with attention?
scale: laptop
seeds: 3
private: true
drop: all
baseline: attention
quoted: null
scales:
  laptop:
    finetune.optimizer: {name: muon, schedule: trapezoid}
    tasks: [{name: multi30k_de_en, input: "{de}", metrics: [bleu_uncased], margin: 2}]
arms:
  attention: {model: {architecture: lstm_attention, attention: dot}}
  transformer: {model: {architecture: encoder_decoder, heads: 8, d_ff: 512, positions: learned, max_positions: 32}}
tune:
  trials: 4
  budget: {epochs: 1}
  space:
    finetune.optimizer.lr: {low: 0.005, high: 0.05, log: true}
