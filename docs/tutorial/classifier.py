"""A workload in PyTorch: a small CNN with batch norm and dropout, on the digits."""

from torch import nn
from torch.nn import functional

import learnlab

METRIC, MAXIMIZE = "accuracy", ["accuracy"]


def model(channels=16, dropout=0.1):
    features = [nn.Conv2d(1, channels, 3), nn.BatchNorm2d(channels), nn.ReLU(), nn.Flatten()]
    return nn.Sequential(*features, nn.Dropout(dropout), nn.Linear(36 * channels, 10))


def data():
    return {
        split: (x.transpose(0, 3, 1, 2), y.astype("int64"))
        for split, (x, y) in learnlab.arrays("digits").items()
    }


def loss(model, batch):
    x, y = batch
    return functional.cross_entropy(model(x), y)


def metrics(model, batch):
    x, y = batch
    return {"accuracy": model(x).argmax(1) == y}
