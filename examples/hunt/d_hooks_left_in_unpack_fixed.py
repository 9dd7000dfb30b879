"""d_hooks_left_in_unpack.py, corrected: the scope is left after backward has returned."""

import torch


class Checkpoint:
    def __init__(self):
        self.scope = torch.autograd.graph.saved_tensors_hooks(self.pack, self.unpack)
        self.scope.__enter__()
        self.is_open = True

    def pack(self, tensor):
        return tensor.detach()

    def unpack(self, tensor):
        return tensor

    def close(self):
        if self.is_open:
            self.is_open = False
            self.scope.__exit__()


weights = torch.ones(4, requires_grad=True)
checkpoints = []
for epoch in range(2):
    with torch.autograd.graph.save_on_cpu():
        checkpoints.append(Checkpoint())
        weights.sin().sum().backward()
        checkpoints[-1].close()
    print(f"epoch {epoch}")
