"""Our model and data with a plain Lightning Trainer, and none of the harness: it learns to reverse three tokens."""

import numpy as np
from pytorch_lightning import Trainer

from lightning_modules import Examples, ModelConfig, OptimizerConfig, Seq2SeqData, Seq2SeqModule

STEPS, IDS = 250, 16

inputs = np.random.default_rng(0).integers(3, IDS, (1000, 3))  # 0, 1 and 2 are padding, end and unknown
model = ModelConfig(layers=1, d_model=32, d_ff=64, heads=2, dropout=0.0, positions="learned")
module = Seq2SeqModule(model, IDS, OptimizerConfig("adam", lr=0.01, schedule="linear"), steps=STEPS)
data = Seq2SeqData([Examples(inputs, inputs[:, ::-1])], batch_size=32)

Trainer(max_steps=STEPS, devices=1, logger=False, enable_checkpointing=False).fit(module, data)
print(module.generate([np.array([3, 4, 5])]))
