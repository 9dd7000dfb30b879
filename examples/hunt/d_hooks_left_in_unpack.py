"""Models pytorch#130734: a scope of saved-tensor hooks is left from inside its unpack hook.

PyTorch before 2.5 then drops a reference to each hook twice. A plain run passes, or crashes when
something next walks the heap.
"""

import torch


class Checkpoint:
    def __init__(self):
        self.scope = torch.autograd.graph.saved_tensors_hooks(self.pack, self.unpack)
        self.scope.__enter__()  # shared
        self.is_open = True

    def pack(self, tensor):
        return tensor.detach()

    def unpack(self, tensor):
        self.close()
        return tensor

    def close(self):
        if self.is_open:
            self.is_open = False
            self.scope.__exit__()  # released


weights = torch.ones(4, requires_grad=True)
checkpoints = []
for epoch in range(2):
    with torch.autograd.graph.save_on_cpu():
        checkpoints.append(Checkpoint())
        weights.sin().sum().backward()
    print(f"epoch {epoch}")
