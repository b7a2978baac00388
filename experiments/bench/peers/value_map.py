"""The value-map network and its two learners in batched, eager PyTorch.

It has every saving that ours has: the LSTM stops at a batch's longest instruction, episodes are
played side by side, the target network's maps are computed once a copy, and the optimizer is fused.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.bench.measuring import Answer, Entry

_DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_LEAK = 0.2


class ValueMap(nn.Module):
    """Takes the weights of a `spatial.ValueMap` that has the default settings."""

    def __init__(self, weights: Mapping[str, Any], size: tuple[int, int]) -> None:
        super().__init__()
        lstm, recurrent = weights["lstm"]["input"], weights["lstm"]["recurrent"]
        self.words = _parameter(weights["words"]["embedding"])
        self.cells, self.water = _parameter(weights["cells"].T), _parameter(weights["water"])
        self.lstm = nn.LSTM(len(lstm["kernel"]), len(recurrent), batch_first=True)
        self.lstm.weight_ih_l0 = _parameter(lstm["kernel"].T)
        self.lstm.weight_hh_l0 = _parameter(recurrent.T)
        self.lstm.bias_ih_l0 = _parameter(lstm["bias"])
        self.lstm.bias_hh_l0 = _parameter(0 * lstm["bias"]).requires_grad_(False)

        kernel, plane = weights["kernel"], weights["gradient"]
        rows = kernel["kernel"].transpose(3, 1, 2, 0).reshape(-1, len(recurrent))
        self.head = _parameter(np.vstack([rows, plane["kernel"].T]))
        self.head_bias = _parameter(np.append(kernel["bias"].transpose(2, 0, 1), plane["bias"]))
        layers = [weights[name] for name in sorted(weights) if name.startswith(("conv", "value"))]
        self.kernels = nn.ParameterList(
            _parameter(w["kernel"].transpose(3, 2, 0, 1)) for w in layers
        )
        self.biases = nn.ParameterList(_parameter(w["bias"]) for w in layers)

        places = np.meshgrid(*(np.linspace(-1, 1, side) for side in size), indexing="ij")
        self.plane = _tensor(np.stack([*places, np.ones(size)]).astype(np.float32)).flatten(1)

    def forward(self, tokens: Tensor, lengths: Tensor, objects: Tensor, water: Tensor) -> Tensor:
        count, height, width = water.shape
        states, _ = self.lstm(functional.embedding(tokens[:, : int(lengths.max())], self.words))
        text = states[torch.arange(count, device=_DEVICE), lengths - 1]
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

    def __init__(self, inputs: Mapping[str, Any]) -> None:
        self.settings, tasks = inputs["settings"], inputs["observations"]
        self.model = ValueMap(inputs["weights"], tasks["water"].shape[1:]).to(_DEVICE)
        tokens = _tensor(tasks["tokens"]).long()
        maps = (_tensor(tasks[name]).float() for name in ("objects", "water"))
        self.tasks = (tokens, (tokens > 0).sum(dim=1), *maps)
        self.weights = [each for each in self.model.parameters() if each.requires_grad]
        self.average, self.updates = [each.detach().clone() for each in self.weights], 0
        rate, decay = self.settings["learning_rate"], self.settings["weight_decay"]
        self.optimizer = torch.optim.AdamW(self.weights, rate, weight_decay=decay, fused=True)

    def predict(self, task: Tensor | slice) -> Tensor:
        return self.model(*(each[task] for each in self.tasks))

    def fit(self, tasks: Tensor, targets: Tensor, masks: Tensor | None = None) -> Tensor:
        """Takes an update for each batch along the first axis, and returns the mean loss."""
        losses = []
        for index, (task, target) in enumerate(zip(tasks, targets, strict=True)):
            values = self.predict(task)
            loss = functional.mse_loss(values if masks is None else values * masks[index], target)
            self.optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_value_(self.weights, self.settings["clip"], foreach=True)
            self.optimizer.step()
            decay = min(self.settings["averaging"], self.updates / (self.updates + 10))
            with torch.no_grad():
                torch._foreach_lerp_(self.average, self.weights, 1 - decay)
            self.updates += 1
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    def answer(self, metrics: Answer) -> Answer:
        with torch.no_grad():
            return metrics | {"values": self.predict(slice(None)).cpu().numpy()}


class RewardLearner(Learner):
    """Adds the worlds and a replay memory, in which an episode is the cells that it visited."""

    def __init__(self, inputs: Mapping[str, Any]) -> None:
        super().__init__(inputs)
        self.reward, self.terminal = (_tensor(each).flatten(1) for each in inputs["worlds"])
        cells = np.arange(self.reward.shape[1]).reshape(inputs["worlds"][0].shape[1:])
        edged = np.pad(cells, 1, constant_values=cells.size)  # One more cell stands for outside.
        sides = [edged[:-2, 1:-1], edged[2:, 1:-1], edged[1:-1, :-2], edged[1:-1, 2:]]
        self.neighbors = _tensor(np.stack(sides, axis=-1).reshape(-1, 4))

        capacity = self.settings["replay_size"]
        self.stored_tasks = torch.zeros(capacity, dtype=torch.long, device=_DEVICE)
        self.stored_visits = torch.zeros(capacity, cells.size, dtype=torch.bool, device=_DEVICE)
        self.epoch = self.stored = 0
        with torch.no_grad():
            self._play(*map(_tensor, inputs["warmup"]))
        self.first_draws = tuple(map(_tensor, inputs["draws"]))

    def train_epoch(self) -> Answer:
        task, start, slots = self._draw() if self.epoch else self.first_draws
        with torch.no_grad():
            if self.epoch % self.settings["target_period"] == 0:
                best_next = _outside(self.predict(slice(None)))[:, self.neighbors].amax(dim=-1)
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
            torch.randint(*each, device=_DEVICE) for each in zip(highs, shapes, strict=True)
        )

    def _play(self, task: Tensor, start: Tensor) -> Tensor:
        appeal, cell = _outside(self.predict(task)), start[:, None]
        reward, terminal = self.reward[task], self.terminal[task]
        running, total = torch.ones_like(cell, dtype=torch.bool), torch.zeros_like(reward[:, :1])
        for step in range(self.settings["max_steps"]):
            total += self.settings["discount"] ** step * reward.gather(1, cell) * running
            appeal.scatter_(1, cell, -torch.inf)
            options = self.neighbors[cell[:, 0]]
            best, move = appeal.gather(1, options).max(dim=1, keepdim=True)
            running &= ~terminal.gather(1, cell) & (best > -torch.inf)
            cell = torch.where(running, options.gather(1, move), cell)
        slots = (self.stored + torch.arange(len(task), device=_DEVICE)) % len(self.stored_tasks)
        self.stored_tasks[slots], self.stored_visits[slots] = task, appeal[:, :-1].isinf()
        self.stored += len(task)
        return total.mean()


def reward_epoch(inputs: Mapping[str, Any]) -> Entry:
    """The first epoch has the same random draws as ours."""
    learner = RewardLearner(inputs)
    return Entry(learner.train_epoch, learner.answer, _device_bytes)


def supervised_step(inputs: Mapping[str, Any]) -> Entry:
    """An epoch of updates, on the batches of our first."""
    learner, tasks = Learner(inputs), _tensor(inputs["batches"])
    true_values = _tensor(inputs["true_values"]).flatten(1)

    def epoch() -> Answer:
        return {"loss": learner.fit(tasks, true_values[tasks]).item()}

    return Entry(epoch, learner.answer, _device_bytes)


def _outside(values: Tensor) -> Tensor:
    return functional.pad(values, (0, 1), value=-torch.inf)


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(
        array, dtype=torch.long if array.dtype.kind == "i" else None, device=_DEVICE
    )


def _parameter(array: np.ndarray) -> nn.Parameter:
    return nn.Parameter(_tensor(np.ascontiguousarray(array)))


def _device_bytes() -> int | None:
    return torch.cuda.max_memory_allocated() if _DEVICE.type == "cuda" else None
