"""A LightningCLI script, which knows nothing of ablation-bench: the experiment's command names our logger.

pip install 'jsonargparse[signatures]<5'
ablation-bench init examples/digits_cli.py && ablation-bench run digits_cli.yaml
"""

import torch
from pytorch_lightning import LightningDataModule, LightningModule
from pytorch_lightning.cli import LightningCLI
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(LightningModule):
    def __init__(self, lr: float = 0.05, width: int = 64, norm: bool = True) -> None:
        super().__init__()
        self.lr = lr
        middle = nn.LayerNorm(width) if norm else nn.Identity()
        self.network = nn.Sequential(nn.Linear(64, width), middle, nn.ReLU(), nn.Linear(width, 10))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        loss = nn.functional.cross_entropy(self.network(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        logits = self.network(batch[0])
        self.log("val_loss", nn.functional.cross_entropy(logits, batch[1]), sync_dist=True)
        self.log("val_accuracy", 100 * (logits.argmax(-1) == batch[1]).float().mean(), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), self.lr)


class Digits(LightningDataModule):
    def __init__(self, batch_size: int = 32) -> None:
        super().__init__()
        images, labels = load_digits(return_X_y=True)
        self.batch_size, self.images, self.labels = batch_size, torch.tensor(images / 16).float(), torch.tensor(labels)

    def train_dataloader(self) -> DataLoader:
        return DataLoader(TensorDataset(self.images[:1200], self.labels[:1200]), self.batch_size, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(TensorDataset(self.images[1200:], self.labels[1200:]), 256)


if __name__ == "__main__":
    LightningCLI(Classifier, Digits, trainer_defaults={"max_epochs": 4, "log_every_n_steps": 10})
