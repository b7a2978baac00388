"""What the PyTorch peers share: their device, and an optimizer that works on one flat vector."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Optimizer:
    """Clips, takes a fused AdamW step and averages, as `GradientLearner` does."""

    def __init__(self, weights: Iterable[Tensor], settings: Mapping[str, Any]) -> None:
        self.weights, self.settings = [each for each in weights if each.requires_grad], settings
        self.flat = nn.utils.parameters_to_vector(self.weights).detach()
        nn.utils.vector_to_parameters(self.flat, self.weights)  # They become its views.
        self.average, self.updates = self.flat.clone(), 0
        rate, decay = settings["learning_rate"], settings["weight_decay"]
        self.adam = torch.optim.AdamW([self.flat], rate, weight_decay=decay, fused=True)

    def descend(self, loss: Tensor) -> Tensor:
        """Takes an update, and returns the loss without its graph."""
        gradient = torch.cat([each.flatten() for each in torch.autograd.grad(loss, self.weights)])
        self.flat.grad = gradient.clamp_(-self.settings["clip"], self.settings["clip"])
        self.adam.step()
        decay = min(self.settings["averaging"], self.updates / (self.updates + 10))
        self.average.lerp_(self.flat, 1 - decay)
        self.updates += 1
        return loss.detach()


def compiled_if(wanted: bool, function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles for each shape apart, and calls the kernels from C++."""
    options = {"cpp_wrapper": True}
    return torch.compile(function, dynamic=False, options=options) if wanted else function


def tensor(array: np.ndarray) -> Tensor:
    """Returns a copy on the device. Integers are made fit to index with."""
    return torch.tensor(array, dtype=torch.long if array.dtype.kind == "i" else None, device=DEVICE)


def parameter(array: np.ndarray) -> nn.Parameter:
    """Returns a copy on the device, to be trained."""
    return nn.Parameter(tensor(np.ascontiguousarray(array)))


def device_bytes() -> int | None:
    """Returns the most memory that has been held on a GPU."""
    return torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else None
