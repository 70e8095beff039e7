# Each arm changes one of T5's choices, and pre-trains for as many FLOPs as T5's recipe does. The optimizers have
# their default rates; add a `tune` block before you rank them.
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
