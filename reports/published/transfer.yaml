extends: objectives
title: Does span denoising beat no pre-training?
scale: laptop
seeds: 4
private: true
drop: [bert_style, prefix_lm, deshuffling]
paper: null
