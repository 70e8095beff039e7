# At the scale `paper` this is the recipe of a university course, and `lstm` is its model: see docs/recurrent.md.
title: What does a translation model lose when one vector must hold the whole source?
settings:
  pretrain: null
  model.init: t5
  tokenizer: {separate: true, lowercase: true}  # the two languages index one table
  model:
    {architecture: lstm, layers: 1, d_model: 128, dropout: 0, z_loss: 0, tie_embeddings: false, output_layer: linear}
  finetune:
    budget: {epochs: 10}
    batch_size: 32
    input_length: 32
    target_length: 32
    optimizer: {name: adam, lr: 1e-4}
    selection: last
  evaluate: {max_length: 32, limit: null}
  tasks: [{name: multi30k_de_en, input: "{de}", metrics: [bleu_uncased]}]
scales:
  paper: &course
    # BERT's 30,522 English entries count our 100 sentinels. The German tokenizer is a stand-in that we train.
    tokenizer: {pretrained: google-bert/bert-base-uncased, vocab_size: 30_422, source.vocab_size: 31_102}
    finetune.packed: false
  gpu: *course
  laptop: {tokenizer.vocab_size: 3996, finetune: {budget.epochs: 2, optimizer: {lr: 3e-3, schedule: linear}}}
  demo:  # no translations are packaged, so the model restores a sentence's punctuation
    finetune: {budget: {steps: 600}, optimizer.lr: 3e-3}
    evaluate.limit: 1000
    tasks: &packaged [{name: punctuation, input: "{bare}", metrics: [bleu_uncased]}]
  smoke: {model.d_model: 32, finetune: {budget: {steps: 30}, batch_size: 8}, evaluate.limit: 32, tasks: *packaged}
arms:
  lstm: {}
  attention: &attention {model: {architecture: lstm_attention, attention: dot}}
  separate_embeddings: {model.share_embeddings: false}
  joint_tokenizer: {tokenizer: {separate: false, pretrained: null}}
  scheduled_sampling: {finetune.scheduled_sampling: 0.25}
  beam_search: {evaluate.beams: 4}
  transformer: &transformer
    model: &sizes
      {architecture: encoder_decoder, heads: 8, d_ff: 512, dropout: 0.1, positions: learned, max_positions: 32}
  transformer_bottleneck: {<<: *transformer, model.cross_attention: first}
  lstm_tuned: &tuned {finetune.optimizer: {name: muon, lr: 0.02, schedule: trapezoid}}
  attention_tuned: {<<: [*attention, *tuned]}
  transformer_tuned:  # Adam suits T5's layers badly, so compare architectures among the tuned arms
    <<: *tuned
    model: {<<: *sizes, dropout: 0}
quoted:
  source: >-
    Test BLEU after 10 epochs in the course xufana/dsba_nlp (commit 40167a4, week 4). Its quoted figures are higher
    than its own saved runs.
  task: multi30k_de_en
  figures:
    quoted by the course: {lstm: 15.2, transformer: 32, transformer_bottleneck: 19}
    saved in its notebook: {transformer: 23.1, transformer_bottleneck: 12.9}
