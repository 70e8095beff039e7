title: Should pre-training include the tasks?
scales:  # the tasks of mixing.yaml, and its cap_8x
  smoke:
    pretrain.mixture.cap: 256
    tasks: [{name: sentiment, settings: {finetune.train_limit: 8}}, punctuation]
  demo:
    pretrain.mixture.cap: 8000
    tasks: [sentiment, {name: punctuation, settings: {finetune.train_limit: 250}}, ending]
  laptop:
    pretrain.mixture.cap: 16_384
    tasks:
      - {name: sst2, settings: {finetune.train_limit: 512}}
      - multi30k_de_en
      - {name: squad, settings: {finetune: {input_length: 384, batch_size: 16}}}
  gpu: {pretrain.mixture.cap: 131_072}
  paper: {pretrain.mixture.cap: 524_288}
arms:
  unsupervised: {}
  multitask_only: {pretrain.mixture.tasks: all, pretrain.budget: {times: 1.5}, finetune: null}
  multitask: {pretrain.mixture.tasks: all}
  leave_one_out: {pretrain.mixture.tasks: others}
  supervised: {pretrain.mixture: {tasks: all, corpus: false}}
paper:
  table: 12
  rows:
    unsupervised: Unsupervised pre-training + fine-tuning
    multitask_only: Multi-task training
    multitask: Multi-task pre-training + fine-tuning
    leave_one_out: Leave-one-out multi-task training
    supervised: Supervised multi-task pre-training
