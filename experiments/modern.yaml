# Each arm changes one of T5's choices, and pre-trains for as many FLOPs as T5's recipe does. At demo each
# optimizer has the rates that a search chose for it, and laptop borrows them. Beyond demo, `tune` before you rank them.
title: Do later ideas beat T5's choices, at equal compute?
settings:
  pretrain: {budget: {flops: baseline}, optimizer: adafactor, corpus.tokens: {times: 1.5}}  # UL2 reads more text
arms:
  t5: {}
  ul2: {pretrain.objective: ul2}
  fill_in_the_middle: {pretrain.objective: fill_in_the_middle}
  bart: {pretrain.objective: bart}
  geglu: {model: {feed_forward: geglu, d_ff: {times: 0.6667}}}  # three matrices, so as many parameters as before
  swiglu: {model: {feed_forward: swiglu, d_ff: {times: 0.6667}}}
  rotary: {model.positions: rotary}
  adamw: {pretrain.optimizer: adamw}
  muon: {pretrain.optimizer: muon}
scales:
  demo:
    pretrain.optimizer: {lr: 0.025, embedding_factor: 2, schedule: trapezoid}
    arms:
      adamw: {pretrain.optimizer: {lr: 0.0007, embedding_factor: 60, schedule: trapezoid, weight_decay: 0.1}}
      muon: {pretrain.optimizer: {lr: 0.01, embedding_factor: 4, schedule: trapezoid, weight_decay: 0.4}}
  laptop:
    pretrain.optimizer: {lr: 0.025, embedding_factor: 2, schedule: trapezoid}
    arms:
      adamw: {pretrain.optimizer: {lr: 0.0007, embedding_factor: 60, schedule: trapezoid, weight_decay: 0.1}}
      muon: {pretrain.optimizer: {lr: 0.006, embedding_factor: 5, schedule: trapezoid, weight_decay: 0.3}}
