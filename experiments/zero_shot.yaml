# Both models were trained on most of these tasks before release, T5 with its prefixes and FLAN-T5 with instructions.
# Only the phrasings are new to them. Needs the hub at every scale.
title: Does instruction tuning let a model follow plain requests?
settings:
  pretrain: null
  finetune: null
  model.z_loss: 1e-4  # as in the published report. Nothing is trained, so it changes no score
  evaluate: {phrasings: 5, rank_labels: true, max_length: 48}
  tasks: &tasks
    - sst2
    - mrpc
    - rte
    - boolq
    - squad
    - &questions {name: questions, settings: {evaluate.phrasings: 1}}
scales:
  smoke: {evaluate: {limit: 12, phrasings: 2}, tasks: [sentiment, *questions]}
  demo: {evaluate.limit: 200, tasks: [sentiment, *questions]}
  laptop: {evaluate.limit: 200}
arms:
  t5_small: {model.pretrained: google-t5/t5-small}
  flan_t5_small: {model.pretrained: google/flan-t5-small}
