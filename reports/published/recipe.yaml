# What the findings on the T5 paper share. Span denoising gains 0.47 and 0.48 nats on these tasks over no pre-training,
# on seed 100, and a margin is under a fifth of that. On `punctuation` it gains nothing, so that task could show no loss.
scale: demo
seeds: 3
max_seeds: 6
private: true  # the data's licences keep its text out of this repository
settings:
  tasks: [{name: ending, margin: 0.09}, {name: gap, margin: 0.09}]
