"""Fine-tunes a CIFAR-10 classifier with quantization-aware training, and compares it with PTQ.

    python examples/qat.py cifar_net.pth train.npz test.npz

The weights are those of NXP's CifarNet, in ExecuTorch's examples/nxp/experimental/cifar_net. Each
.npz file has `images` (uint8, N x 32 x 32 x 3) and `labels`.
"""

import argparse

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset
from torchao.quantization.pt2e import disable_observer

import neutronkit as nk


class CifarNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 32, 5, padding=2)
        self.conv2 = nn.Conv2d(32, 32, 5, padding=2)
        self.conv3 = nn.Conv2d(32, 64, 5, padding=2)
        self.fc = nn.Linear(1024, 10)

    def forward(self, x):
        x = F.max_pool2d(self.conv1(x), 2)
        x = F.max_pool2d(self.conv2(x), 2)
        x = F.max_pool2d(self.conv3(x), 1, stride=2)
        return self.fc(x.view(x.size(0), -1))


def load_images(path):
    with np.load(path) as arrays:
        images, labels = torch.from_numpy(arrays["images"]), torch.from_numpy(arrays["labels"])
    return images.permute(0, 3, 1, 2).contiguous() / 127.5 - 1, labels


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("weights")
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--output", default="cifar_net_qat.pte")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = CifarNet().eval()
    model.load_state_dict(torch.load(arguments.weights, weights_only=True))
    images, labels = load_images(arguments.train)
    test_images, test_labels = load_images(arguments.test)

    def score(name, logits):
        correct = (np.asarray(logits).argmax(1) == test_labels.numpy()).sum()
        print(f"{name:15} {correct} of {len(test_labels)}")

    def fine_tune(prepared):
        loader = DataLoader(TensorDataset(images, labels), batch_size=32, shuffle=True)
        optimizer = torch.optim.SGD(prepared.parameters(), lr=1e-4, momentum=0.9)
        for _ in range(arguments.epochs):
            for x, y in loader:
                optimizer.zero_grad()
                F.cross_entropy(prepared(x), y).backward()
                optimizer.step()
        # Observers run in evaluation mode too, and must not learn from the test set.
        prepared.eval().apply(disable_observer)
        with torch.no_grad():
            score("fake-quantized", torch.cat([prepared(x) for x in test_images.split(100)]))

    with torch.no_grad():
        score("float", torch.cat([model(x) for x in test_images.split(100)]))
    example, calibration = (images[:1],), images[:200]
    ptq = nk.export(model, example, calibration)
    score("PTQ .pte", nk.load(ptq.buffer).run_batch(test_images)[0])
    qat = nk.export(model, example, calibration, train=fine_tune)
    score("QAT .pte", nk.load(qat.buffer).run_batch(test_images)[0])
    qat.save(arguments.output)


if __name__ == "__main__":
    main()
