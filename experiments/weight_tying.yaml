# T5 ties its output layer to its embedding, and T5 1.1 does not. Sharing the stacks is a separate choice.
title: Which weights should be shared?
baseline: tied/separate_stacks
grid:
  embeddings:
    tied: {model.tie_embeddings: true}
    untied: {model.tie_embeddings: false}
  stacks:
    separate_stacks: {model.share_stacks: false}
    shared_stacks: {model.share_stacks: true}
