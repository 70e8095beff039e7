# Hours of CPU for a table. Needs --data-dir or the hub. The rates are the demo's, with longer inputs.
tokenizer: {vocab_size: 3996, characters: 10_000_000}
model: {layers: 2, d_model: 96, d_ff: 384, heads: 3, dropout: 0}
pretrain:
  corpus: {path: wikipedia_en, tokens: 5_000_000}
  budget: {steps: 1024}
  batch_size: 32
  input_length: 128
  optimizer: {name: muon, weight_decay: 0.3, embedding_factor: 3}
finetune:
  budget: {steps: 600}
  batch_size: 32
  input_length: 128
  target_length: 64
  optimizer: {name: muon, lr: 0.025, weight_decay: 0.4, embedding_factor: 5}
  selection: {checks: 6, limit: 500}
evaluate: {max_length: 64}
tasks:
  - sst2
  - multi30k_de_en
  - {name: squad, settings: {finetune: {input_length: 384, batch_size: 16}}}
