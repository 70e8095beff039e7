"""The driver, and where steps run: local workers, torchrun and Slurm."""
