# Minutes on two cores, with no network. docs/performance.md says how the rates were chosen.
tokenizer: {vocab_size: 1052, characters: 1_000_000}
model: {layers: 2, d_model: 64, d_ff: 128, heads: 4, dropout: 0}
pretrain:
  corpus: {path: reviews, tokens: 2_000_000}
  budget: {steps: 320}
  batch_size: 32
  input_length: 32
  optimizer: {name: muon, weight_decay: 0.3, embedding_factor: 3}
finetune:
  budget: {steps: 170}
  batch_size: 24
  input_length: 128
  target_length: 64
  optimizer: {name: muon, lr: 0.025, weight_decay: 0.4, embedding_factor: 5}
  selection: {checks: 4, limit: 192}
evaluate: {limit: 1000, max_length: 64}
tasks: [sentiment, punctuation, ending]
