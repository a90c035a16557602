"""The trained PyTorch models of the data folder, and their labelled sets."""

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F


class ResidualBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.extra = (outputs - inputs) // 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, 2 if self.extra else 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, x):
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        y += F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.extra, self.extra)) if self.extra else x
        return F.relu(y)


class ResNet20(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 16, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(ResidualBlock(before, n), ResidualBlock(n, n), ResidualBlock(n, n))
            for before, n in ((16, 16), (16, 32), (32, 64))
        )
        self.linear = nn.Linear(64, 10)

    def forward(self, x):
        x = self.layer3(self.layer2(self.layer1(F.relu(self.bn1(self.conv1(x))))))
        return self.linear(F.avg_pool2d(x, x.size(3)).flatten(1))


class CifarNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 32, 5)
        self.conv2 = nn.Conv2d(32, 32, 5)
        self.conv3 = nn.Conv2d(32, 64, 5)
        self.fc = nn.Linear(1024, 10)

    def forward(self, x):
        for conv, window in ((self.conv1, 2), (self.conv2, 2), (self.conv3, 1)):
            x = F.max_pool2d(conv(F.pad(x, (2, 2, 2, 2))), window, 2)
        return F.softmax(self.fc(x.flatten(1)), dim=1)


class SeparableBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.depthwise = nn.Conv2d(64, 64, 3, padding=1, groups=64, bias=False)
        self.depthwise_bn = nn.BatchNorm2d(64)
        self.pointwise = nn.Conv2d(64, 64, 1, bias=False)
        self.pointwise_bn = nn.BatchNorm2d(64)

    def forward(self, x):
        x = F.relu(self.depthwise_bn(self.depthwise(x)))
        return F.relu(self.pointwise_bn(self.pointwise(x)))


class DsCnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.feature_extractor = nn.Sequential(
            nn.Conv2d(1, 64, (10, 4), 2, (5, 1), bias=False),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            nn.Dropout(0.2),
            *(SeparableBlock() for _ in range(4)),
        )
        self.classifier = nn.Linear(64, 12)

    def forward(self, x):
        return self.classifier(F.avg_pool2d(self.feature_extractor(x), (24, 5)).flatten(1))


def _trained(model, weights):
    model.load_state_dict(weights)
    return model.eval()


def resnet20(data):
    return _trained(ResNet20(), load_file(data / "pytorch/resnet20_cifar10.safetensors"))


def cifarnet(data):
    return _trained(CifarNet(), torch.load(data / "pytorch/cifar_net.pth", weights_only=True))


def ds_cnn(data):
    return _trained(DsCnn(), torch.load(data / "pytorch/ds_cnn_kws.pth", weights_only=True))


def images(data, name, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
    """Normalised NCHW images and their labels. CifarNet wants a mean and std of 0.5."""
    with np.load(data / f"datasets/{name}.npz") as arrays:
        pixels, labels = arrays["images"], arrays["labels"]
    normalised = (torch.from_numpy(pixels) / 255 - torch.tensor(mean)) / torch.tensor(std)
    return normalised.permute(0, 3, 1, 2).contiguous(), torch.from_numpy(labels)


def keywords(data):
    """Ten spoken words for `ds_cnn`, and their labels."""
    with np.load(data / "datasets/kws_torch_mfcc_10.npz") as arrays:
        return torch.from_numpy(arrays["features"]), torch.from_numpy(arrays["labels"])
