# Minutes on two cores, with no network. docs/pretraining.md says how the recipe was chosen.
tokenizer: {vocab_size: 1052, characters: 1_000_000}
model: {layers: 2, d_model: 64, d_ff: 128, heads: 4, dropout: 0, init: mimetic}
pretrain:
  corpus: {path: reviews, tokens: 2_000_000, held_out: 40_000}
  budget: {steps: 1152}
  batch_size: 32
  input_length: 32
  length_warmup: 0.6
  optimizer: {name: muon, lr: 0.01, weight_decay: 0.4, embedding_factor: 4}
finetune:
  budget: {steps: 170}
  batch_size: 24
  input_length: 128
  target_length: 64
  optimizer: {name: muon, lr: 0.025, weight_decay: 0.4, embedding_factor: 5}
  selection: {checks: 4, limit: 192}
evaluate: {limit: 1000, max_length: 64}
tasks: [punctuation, ending, gap]
for_task:  # few examples, as many would hide what transfers. The rates are the best for replace_spans
  punctuation: {finetune: {budget.steps: 48, optimizer: {lr: 0.05, warmup_steps: 4, embedding_factor: 3}}}
  ending: &words {finetune: {budget.steps: 48, optimizer: {lr: 0.012, warmup_steps: 4, embedding_factor: 3}}}
  gap: *words
