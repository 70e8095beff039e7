# Published on the test split: run it, and then again with --split test.
extends: translation
scale: laptop
private: true
scales:
  laptop:
    tasks: [{name: multi30k_de_en, input: "{de}", metrics: [bleu_uncased], margin: 2}]
