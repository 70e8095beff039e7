# At smoke and demo the three are trained from scratch. At the other scales they are pretrained models, which also
# differ in their data and training, and all are fine-tuned with T5's recipe, untuned.
title: Encoder-only, decoder-only or encoder-decoder?
baseline: encoder_decoder
scales:
  demo: {tasks: [sentiment, punctuation, ending]}  # an encoder alone needs one with labels
  laptop:
    pretrain: null
    finetune: {train_limit: 2000, budget: {epochs: 1}, batch_size: 16, selection: last, input_length: 192}
    evaluate.max_length: 64
    tasks:
      - sst2
      - {name: wnut17, settings: {finetune.budget: {epochs: 2}}}
      - {name: multi30k_en_de, settings: {evaluate.limit: 300}}
    arms: &pretrained
      encoder_decoder: {model: {pretrained: google-t5/t5-small, z_loss: 1e-4}, finetune.optimizer: adafactor}
      decoder_only: {model: {pretrained: distilbert/distilgpt2, z_loss: 1e-4}, finetune.optimizer: adafactor}
      encoder_only: {model: {pretrained: distilbert/distilbert-base-uncased, z_loss: 1e-4}, finetune.optimizer: adafactor}
  gpu: &large
    pretrain: null
    finetune: {budget: {epochs: 3}, batch_size: 32, packed: false, selection: {split: held_out, every: null}}
    tasks: [sst2, mrpc, stsb, squad, wnut17, multi30k_en_de]
    arms: *pretrained
  paper: *large
arms:
  encoder_decoder: {}
  decoder_only: {model.architecture: decoder_only}
  encoder_only: {model.architecture: encoder_only}  # pre-trained with BERT's masked LM
