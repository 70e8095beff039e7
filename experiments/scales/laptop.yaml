# An hour or two of CPU for a table. Needs Multi30k, from --data-dir or the hub. docs/pretraining.md explains the recipe.
tokenizer: {vocab_size: 3996, characters: 10_000_000}
model: {layers: 2, d_model: 96, d_ff: 384, heads: 3, dropout: 0, init: mimetic}
pretrain:
  corpus: {path: captions_reviews, tokens: 5_000_000, held_out: 40_000}
  budget: {steps: 1536}
  batch_size: 24
  input_length: 128
  length_warmup: 0.7
  optimizer: {name: muon, lr: 0.006, weight_decay: 0.3, embedding_factor: 5}
finetune:
  budget: {steps: 600}
  batch_size: 32
  input_length: 128
  target_length: 64
  optimizer: {name: muon, lr: 0.025, weight_decay: 0.4, embedding_factor: 5}
  selection: {checks: 6, limit: 500}
evaluate: {max_length: 64}
tasks: [multi30k_de_en, punctuation, ending, gap]
for_task:  # few examples, as many would hide what transfers. The rates are the best for replace_spans
  multi30k_de_en: {finetune: {budget.steps: 100, optimizer: {warmup_steps: 4, embedding_factor: 3}}}
  punctuation: {finetune: {budget.steps: 48, optimizer: {lr: 0.05, warmup_steps: 4, embedding_factor: 3}}}
  ending: &words {finetune: {budget.steps: 48, optimizer: {lr: 0.006, warmup_steps: 4, embedding_factor: 3}}}
  gap: *words
