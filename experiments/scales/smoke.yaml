# Seconds a run. It proves the wiring; the scores mean nothing.
tokenizer: {vocab_size: 412, characters: 50_000}
model: {layers: 2, d_model: 32, d_ff: 64, heads: 2, dropout: 0.1}
pretrain:
  corpus: {path: reviews, tokens: 20_000}
  budget: {steps: 10}
  batch_size: 8
  input_length: 32
  optimizer: {name: muon, warmup_steps: 2}
finetune:
  budget: {steps: 30}
  batch_size: 8
  input_length: 64
  target_length: 32
  optimizer: {name: muon, warmup_steps: 2}
  selection: {checks: 2, limit: 16}
evaluate: {limit: 32, max_length: 16}
tasks: [sentiment, punctuation]
