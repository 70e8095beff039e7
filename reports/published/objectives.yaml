# The demo, with the rounds and margins of recipe.yaml.
extends: objectives
max_seeds: 6
private: true
settings:
  tasks: [punctuation, {name: ending, margin: 0.09}, {name: gap, margin: 0.09}]
