# Each task is scored zero-shot, in five phrasings, by a model that was fine-tuned on the other families of tasks.
title: Do more phrasings help with tasks that a model has never seen?
settings:
  finetune.mixture: {tasks: other_families, cap: 3000}
  evaluate: {phrasings: 5, rank_labels: true}
scales:
  smoke: {evaluate.phrasings: 2}
  laptop:
    pretrain.corpus: wikipedia_en
    finetune.input_length: 256
    evaluate.limit: 300
    tasks: [sst2, mrpc, rte, cb, boolq, cola]
  gpu: &large
    finetune: {packed: false, selection: {split: held_out, every: null}}
    tasks: [sst2, mrpc, qqp, mnli, rte, cb, boolq, squad, copa, cola, cnn_dm]
  paper: *large
arms:
  prefixes: {finetune.phrasings: 0}
  one_phrasing: {finetune.phrasings: 1}
  many_phrasings: {finetune.phrasings: 5}
