# A small vocabulary of whole words leaves many unknown. The report gives the share of them that each arm gets right.
title: Does copying from the source help with unknown words?
settings:
  pretrain: null
  tokenizer: {pretrained: null, kind: words, vocab_size: 2000, lowercase: true}
  model: {architecture: lstm_attention, layers: 1, d_model: 64, dropout: 0.2, tie_embeddings: false, output_layer: linear}
  finetune: {budget: {epochs: 6}, batch_size: 16, input_length: 256, target_length: 64, optimizer: {name: adam, lr: 3e-3}}
  evaluate.max_length: 64
  tasks: [{name: scitldr, input: "{source}", metrics: [rouge1, rouge2, rougeL, unknown_word_recall]}]
scales:
  gpu: &large
    tokenizer.vocab_size: 10_000
    model.d_model: 256
    finetune: {budget.epochs: 20, input_length: 400, optimizer.lr: 1e-3, packed: false}
    finetune.selection: {split: held_out, every: null}
    evaluate.beams: 4
    tasks:
      - {name: scitldr, input: "{source}", metrics: [rouge1, rouge2, rougeL, unknown_word_recall]}
      - {name: squad, metrics: [token_f1, exact_match, unknown_word_recall]}
  paper: *large
  demo:  # no summaries are packaged, so the model restores a sentence's punctuation
    finetune.budget: {steps: 400}
    tasks: &packaged [{name: punctuation, input: "{bare}", metrics: [chrf, unknown_word_recall]}]
  smoke: {model.d_model: 32, finetune.budget: {steps: 30}, evaluate.max_length: 16, tasks: *packaged}
arms:
  attention: {}
  pointer_generator: {model.architecture: pointer_generator}
  coverage: {model: {architecture: pointer_generator, coverage: 1}}
