"""A trained model as a folder that transformers, or else `model.pretrained`, reads."""
