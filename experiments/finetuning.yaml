title: Must fine-tuning change every weight?
scales:  # the narrowest adapter, which is about a 24th of the model's width, as in the paper
  smoke: {finetune.adapter_size: 1}
  demo: {finetune.adapter_size: 3}
  laptop: {finetune.adapter_size: 4}
  gpu: {finetune.adapter_size: 16}
  paper: {finetune.adapter_size: 32}
arms:
  all_parameters: {}
  adapters_1x: {finetune: {method: adapters}}
  adapters_4x: {finetune: {method: adapters, adapter_size: {times: 4}}}
  adapters_16x: {finetune: {method: adapters, adapter_size: {times: 16}}}
  adapters_64x: {finetune: {method: adapters, adapter_size: {times: 64}}}
  gradual_unfreezing: {finetune: {method: gradual_unfreezing}}
paper:
  table: 10
  rows:
    all_parameters: All parameters
    adapters_1x: Adapter layers, d=32
    adapters_4x: Adapter layers, d=128
    adapters_16x: Adapter layers, d=512
    adapters_64x: Adapter layers, d=2048
    gradual_unfreezing: Gradual unfreezing
