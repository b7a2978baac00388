"""The value-map network and its two learners in batched PyTorch, eager or compiled.

It has every saving that ours has: the LSTM stops at a batch's longest instruction, episodes are
played side by side, the target network's maps are computed once a copy, and the optimizer is fused.
The LSTM is PyTorch's own fused kernel either way, since `torch.compile` does not trace it.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.tools.bench.measuring import Answer, Entry
from experiments.tools.bench.peers.torch_training import (
    DEVICE,
    Optimizer,
    compiled_if,
    device_bytes,
    parameter,
    tensor,
)

_LEAK = 0.2


class ValueMap(nn.Module):
    """Takes the weights of a `spatial.ValueMap` that has the default settings."""

    def __init__(self, weights: Mapping[str, Any], size: tuple[int, int]) -> None:
        super().__init__()
        lstm, recurrent = weights["lstm"]["input"], weights["lstm"]["recurrent"]
        self.words = parameter(weights["words"]["embedding"])
        self.cells, self.water = parameter(weights["cells"].T), parameter(weights["water"])
        self.lstm = nn.LSTM(len(lstm["kernel"]), len(recurrent), batch_first=True)
        self.lstm.weight_ih_l0 = parameter(lstm["kernel"].T)
        self.lstm.weight_hh_l0 = parameter(recurrent.T)
        self.lstm.bias_ih_l0 = parameter(lstm["bias"])
        self.lstm.bias_hh_l0 = parameter(0 * lstm["bias"]).requires_grad_(False)

        kernel, plane = weights["kernel"], weights["gradient"]
        rows = kernel["kernel"].transpose(3, 1, 2, 0).reshape(-1, len(recurrent))
        self.head = parameter(np.vstack([rows, plane["kernel"].T]))
        self.head_bias = parameter(np.append(kernel["bias"].transpose(2, 0, 1), plane["bias"]))
        layers = [weights[name] for name in sorted(weights) if name.startswith(("conv", "value"))]
        self.kernels = nn.ParameterList(
            parameter(w["kernel"].transpose(3, 2, 0, 1)) for w in layers
        )
        self.biases = nn.ParameterList(parameter(w["bias"]) for w in layers)

        places = np.meshgrid(*(np.linspace(-1, 1, side) for side in size), indexing="ij")
        self.plane = tensor(np.stack([*places, np.ones(size)]).astype(np.float32)).flatten(1)

    def read(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        states, _ = self.lstm(functional.embedding(tokens[:, : int(lengths.max())], self.words))
        return states[torch.arange(len(tokens), device=DEVICE), lengths - 1]

    def forward(self, text: Tensor, objects: Tensor, water: Tensor) -> Tensor:
        count, height, width = water.shape
        kernel, plane = functional.linear(text, self.head, self.head_bias).tensor_split([-3], 1)

        cells = (self.cells @ objects.flatten(2)).reshape(1, -1, height, width)
        z1 = functional.conv2d(cells, kernel.reshape(count, -1, 3, 3), padding=1, groups=count)[0]
        hidden = torch.stack([self.water * water, z1, (plane @ self.plane).view_as(z1)], dim=-1)
        hidden = hidden.permute(0, 3, 1, 2)  # Channels last in memory, which is faster.
        for index, (weight, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            hidden = functional.leaky_relu(hidden, _LEAK) if index else hidden
            hidden = functional.conv2d(hidden, weight, bias, padding=1)
        return hidden[:, 0].flatten(1)


class Learner:
    """The network, its tasks and its optimizer. A map is a row of cells."""

    def __init__(self, inputs: Mapping[str, Any], compiled: bool) -> None:
        self.settings, tasks = inputs["settings"], inputs["observations"]
        self.model = ValueMap(inputs["weights"], tasks["water"].shape[1:]).to(DEVICE)
        self.tokens = tensor(tasks["tokens"])
        self.lengths = (self.tokens > 0).sum(dim=1)
        self.objects, self.water = (tensor(tasks[name]).float() for name in ("objects", "water"))
        self.optimizer = Optimizer(self.model.parameters(), self.settings)
        self.every_task = torch.arange(len(self.tokens), device=DEVICE)
        self.values, self.loss = (compiled_if(compiled, f) for f in (self._values, self._loss))

    def predict(self, task: Tensor) -> Tensor:
        return self.values(self._read(task), task)

    def fit(self, tasks: Tensor, targets: Tensor, masks: Tensor | None = None) -> Tensor:
        """Takes an update for each batch along the first axis, and returns the mean loss."""
        losses = []
        for index, (task, target) in enumerate(zip(tasks, targets, strict=True)):
            mask = None if masks is None else masks[index]
            losses.append(self.optimizer.descend(self.loss(self._read(task), task, target, mask)))
        return torch.stack(losses).mean()

    def answer(self, metrics: Answer) -> Answer:
        with torch.no_grad():
            return metrics | {"values": self.predict(self.every_task).cpu().numpy()}

    def _read(self, task: Tensor) -> Tensor:
        return self.model.read(self.tokens[task], self.lengths[task])

    def _values(self, text: Tensor, task: Tensor) -> Tensor:
        return self.model(text, self.objects[task], self.water[task])

    def _loss(self, text: Tensor, task: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        values = self._values(text, task)
        return functional.mse_loss(values if mask is None else values * mask, target)


class RewardLearner(Learner):
    """Adds the worlds and a replay memory, in which an episode is the cells that it visited."""

    def __init__(self, inputs: Mapping[str, Any], compiled: bool) -> None:
        super().__init__(inputs, compiled)
        self.move = compiled_if(compiled, self._move)
        self.reward, self.terminal = (tensor(each).flatten(1) for each in inputs["worlds"])
        cells = np.arange(self.reward.shape[1]).reshape(inputs["worlds"][0].shape[1:])
        edged = np.pad(cells, 1, constant_values=cells.size)  # One more cell stands for outside.
        sides = [edged[:-2, 1:-1], edged[2:, 1:-1], edged[1:-1, :-2], edged[1:-1, 2:]]
        self.neighbors = tensor(np.stack(sides, axis=-1).reshape(-1, 4))

        capacity = self.settings["replay_size"]
        self.stored_tasks = torch.zeros(capacity, dtype=torch.long, device=DEVICE)
        self.stored_visits = torch.zeros(capacity, cells.size, dtype=torch.bool, device=DEVICE)
        self.epoch = self.stored = 0
        with torch.no_grad():
            self._play(*map(tensor, inputs["warmup"]))
        self.first_draws = tuple(map(tensor, inputs["draws"]))

    def train_epoch(self) -> Answer:
        task, start, slots = self._draw() if self.epoch else self.first_draws
        with torch.no_grad():
            if self.epoch % self.settings["target_period"] == 0:
                best_next = _outside(self.predict(self.every_task))[:, self.neighbors].amax(dim=-1)
                self.targets = self.reward + self.settings["discount"] * best_next * ~self.terminal
            mean_return = self._play(task, start)
        tasks, masks = self.stored_tasks[slots], self.stored_visits[slots]
        self.epoch += 1
        loss = self.fit(tasks, self.targets[tasks] * masks, masks)
        return {"loss": loss.item(), "return": mean_return.item()}

    def _draw(self) -> tuple[Tensor, ...]:
        count, settings = self.settings["episodes_per_epoch"], self.settings
        highs = (*self.reward.shape, min(self.stored + count, settings["replay_size"]))
        shapes = ((count,), (count,), (settings["updates_per_epoch"], settings["batch_size"]))
        return tuple(
            torch.randint(*each, device=DEVICE) for each in zip(highs, shapes, strict=True)
        )

    def _play(self, task: Tensor, start: Tensor) -> Tensor:
        appeal, cell = _outside(self.predict(task)), start[:, None]
        reward, terminal = self.reward[task], self.terminal[task]
        running, total = torch.ones_like(cell, dtype=torch.bool), torch.zeros_like(reward[:, :1])
        for step in range(self.settings["max_steps"]):
            appeal.scatter_(1, cell, -torch.inf)
            cell, running, paid = self.move(appeal, reward, terminal, cell, running)
            total.add_(paid, alpha=self.settings["discount"] ** step)
        slots = (self.stored + torch.arange(len(task), device=DEVICE)) % len(self.stored_tasks)
        self.stored_tasks[slots], self.stored_visits[slots] = task, appeal[:, :-1].isinf()
        self.stored += len(task)
        return total.mean()

    def _move(
        self, appeal: Tensor, reward: Tensor, terminal: Tensor, cell: Tensor, running: Tensor
    ) -> tuple[Tensor, ...]:
        options, paid = self.neighbors[cell[:, 0]], reward.gather(1, cell) * running
        best, move = appeal.gather(1, options).max(dim=1, keepdim=True)
        running = running & ~terminal.gather(1, cell) & (best > -torch.inf)
        return torch.where(running, options.gather(1, move), cell), running, paid


def reward_epoch(inputs: Mapping[str, Any], compiled: bool = False) -> Entry:
    """The first epoch has the same random draws as ours."""
    learner = RewardLearner(inputs, compiled)
    return Entry(learner.train_epoch, learner.answer, device_bytes)


def supervised_step(inputs: Mapping[str, Any], compiled: bool = False) -> Entry:
    """An epoch of updates, on the batches of our first."""
    learner, tasks = Learner(inputs, compiled), tensor(inputs["batches"])
    true_values = tensor(inputs["true_values"]).flatten(1)

    def epoch() -> Answer:
        return {"loss": learner.fit(tasks, true_values[tasks]).item()}

    return Entry(epoch, learner.answer, device_bytes)


compiled_reward_epoch = functools.partial(reward_epoch, compiled=True)
compiled_supervised_step = functools.partial(supervised_step, compiled=True)


def _outside(values: Tensor) -> Tensor:
    return functional.pad(values, (0, 1), value=-torch.inf)
