"""A training loop whose logger keeps a view of a buffer that grows. Plain runs pass."""

import numpy as np
import torch


class LossLog:
    def __init__(self):
        self.losses = torch.zeros(16)
        self.view = np.from_dlpack(self.losses)  # shared
        self.count = 0

    def add(self, loss):
        if self.count == len(self.losses):
            self.losses.resize_(2 * self.count)  # freed
        self.losses[self.count] = loss
        self.count += 1

    def mean(self):
        return self.view[: self.count].mean()  # used


log = LossLog()
weights = torch.zeros(4, requires_grad=True)
for epoch in range(7):
    for _ in range(3):
        loss = ((torch.randn(8, 4) @ weights - 1) ** 2).mean()
        weights.data -= 0.1 * torch.autograd.grad(loss, weights)[0]
        log.add(loss.item())
    print(f"epoch {epoch}: mean loss {log.mean():.3f}")
