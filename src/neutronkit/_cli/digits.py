"""The demo's data and its network."""

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

_EPOCHS = 10
_BATCH = 64

Split = tuple[Tensor, Tensor]  # Images and their labels.


def splits() -> tuple[Split, Split]:
    """For training, and every fourth image for testing."""
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    held_out = torch.arange(len(labels)) % 4 == 0
    return (images[~held_out], labels[~held_out]), (images[held_out], labels[held_out])


def trained_network(images: Tensor, labels: Tensor) -> nn.Module:
    torch.manual_seed(0)
    network = nn.Sequential(
        *_block(1, 16, 3),
        *_block(16, 16, 3, groups=16),
        *_block(16, 32, 1),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    loss = nn.CrossEntropyLoss()
    for _ in range(_EPOCHS):
        for batch in torch.split(torch.randperm(len(labels)), _BATCH):
            optimizer.zero_grad()
            loss(network(images[batch]), labels[batch]).backward()
            optimizer.step()
    return network.eval().requires_grad_(False)


def _block(inputs: int, outputs: int, size: int, groups: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
