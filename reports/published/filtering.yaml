extends: recipe.yaml
title: Does cleaning web pages by C4's rules help?
baseline: unfiltered
settings:  # pre-training on web pages gains 0.32 and 0.34 nats on seed 100
  tasks: [{name: ending, margin: 0.06}, {name: gap, margin: 0.06}]
arms:
  unfiltered: {pretrain.corpus: web_unfiltered}
  cleaned: {pretrain.corpus: {path: web_unfiltered, clean: true}}
