"""A correct training loop with DataLoader workers. A hunt must find nothing in it."""

import os
import sys

import numpy as np
import torch


class Images(torch.utils.data.Dataset):
    def __init__(self):
        random = np.random.default_rng(0)
        self.pixels = random.random((1024, 1, 28, 28), dtype=np.float32)
        self.labels = random.integers(10, size=1024)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return torch.from_numpy(self.pixels[index] * 2 - 1), self.labels[index]


def main(epochs):
    loader = torch.utils.data.DataLoader(Images(), batch_size=64, shuffle=True, num_workers=2)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(1, 16, 3),
        torch.nn.ReLU(),
        torch.nn.MaxPool2d(2),
        torch.nn.Flatten(),
        torch.nn.Linear(16 * 13 * 13, 128),
        torch.nn.ReLU(),
        torch.nn.Linear(128, 10),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    started = os.times()
    for epoch in range(epochs):
        correct = 0
        for images, labels in loader:
            scores = model(images)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores, labels).backward()
            optimizer.step()
            correct += (np.from_dlpack(scores.detach()).argmax(1) == labels.numpy()).sum()
        print(f"epoch {epoch}: {correct} correct")
    *processor, elapsed = (now - then for now, then in zip(os.times(), started, strict=True))
    print(f"trained in {elapsed:.2f} s, with {sum(processor):.2f} s of processor time")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
