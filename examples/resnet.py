"""Trains a ResNet-18 on random images, in FP32, as a first version of a script does.

gemmscope advise --try examples/resnet.py
"""

import argparse
import time

import torch
from torch import nn
from torch.nn import functional

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=300)
options = parser.parse_args()
BATCH, CLASSES, WARM_UP = 256, 1000, 5


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = convolution(inputs, outputs, stride=stride), convolution(outputs, outputs)
        self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.second(functional.relu(self.first(x))) + self.shortcut(x))


widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
stem = convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, CLASSES)
model = nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head).cuda()
optimizer = torch.optim.AdamW(model.parameters())
images, labels = torch.randn(BATCH, 3, 224, 224, device="cuda"), torch.randint(CLASSES, (BATCH,), device="cuda")

for step in range(WARM_UP + options.steps):
    if step == WARM_UP:
        torch.cuda.synchronize()
        began = time.perf_counter()
    functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    optimizer.zero_grad()
torch.cuda.synchronize()
print(f"{options.steps} steps, {(time.perf_counter() - began) / options.steps * 1e3:.1f} ms each")
