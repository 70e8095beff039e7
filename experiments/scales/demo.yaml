# Minutes on two cores, with no network.
tokenizer: {vocab_size: 1052, characters: 1_000_000}
model: {layers: 2, d_model: 64, d_ff: 256, heads: 4, dropout: 0}
pretrain:
  corpus: {path: reviews, tokens: 2_000_000}
  budget: {steps: 900}
  batch_size: 32
  input_length: 48
  optimizer: muon
finetune:
  budget: {steps: 200}
  batch_size: 32
  input_length: 128
  target_length: 64
  optimizer: muon
evaluate: {limit: 1000, max_length: 64}
tasks: [sentiment, punctuation]
