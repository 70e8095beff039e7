extends: decoder
title: Which parts of a modern decoder matter, and does that hold with size?
design: factorial
max_seeds: null
private: true
ladder:
  small: {model: {d_model: 32, d_ff: 96}, pretrain.budget.steps: 100}
  medium: {model: {d_model: 48, d_ff: 144}, pretrain.budget.steps: 160}
  large: {model: {d_model: 64, d_ff: 192}, pretrain.budget.steps: 260}
