"""The planner and its update in PyTorch, eager or compiled.

It has every saving that ours has: the members are one batch, the GRU's directions share a loop,
a batch of short instructions is cut short, and the optimizer is fused.

Axes are members (e), tasks (b), words (t), mentions (m), questions (q) and shapes (s). It takes
maps without walls, padding or an agent.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, einsum, nn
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

_GAIN, _NEARBY, _QUESTIONS, _KEYS = 8.0, 8, 5, 16
_MENTIONS, _DEPTH, _SHAPES, _REACH, _DROPOUT = 4, 2, 2, 12, 0.3
_SHORT = 16  # Longer instructions are batched apart.

_Parse = dict[str, Tensor]


class Reader(nn.Module):
    """Takes the weights of a `spatial.Planner` that has the default settings, by their paths."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self.weights = nn.ParameterDict([(name, parameter(x)) for name, x in weights.items()])
        self.short = tensor(-2 * np.log1p(np.arange(_REACH, dtype=np.float32)))
        self.earlier = tensor(np.tri(_MENTIONS, 1 + _MENTIONS, dtype=bool))

    def forward(self, tokens: Tensor, copies: Tensor) -> _Parse:
        present, table = tokens > 0, self.weights
        kinds = _softmax(_GAIN * table["kinds"][:, tokens], copies[:, None] > 0)
        has_copies = (kinds.detach() * (copies[:, None] > 1)).sum(-1, keepdim=True)
        embedded = functional.dropout(table["words/embedding"][:, tokens], _DROPOUT, self.training)
        words = torch.cat([embedded, has_copies, 0 * has_copies], -1)
        states = functional.dropout(self._gru(words, present), _DROPOUT, self.training)
        states = torch.cat([states, words], -1)

        scores = self._dense("salience", states)[..., 0].masked_fill(~present, -torch.inf)
        noise = -(-torch.rand_like(scores).clamp(min=1e-30).log()).log() if self.training else 0
        places = (scores.detach() + noise).topk(_MENTIONS).indices.sort().values
        salience = scores.gather(2, places).sigmoid()
        own, kinds = (x.take_along_dim(places[..., None], 2) for x in (states, kinds))

        attention = self._attend(own, states, places, present).flatten(2, 3)
        answers, lexical = (
            (attention @ x).unflatten(2, (_MENTIONS, _QUESTIONS))
            for x in (states, _GAIN * table["meanings"][:, tokens])
        )
        context = torch.cat([own, answers[:, :, :, :3].flatten(3)], -1)
        each = self._dense("mention", context).split([14, 6 * _SHAPES, _SHAPES, 1, 1], -1)
        ranks, sides, shapes, weight, flanks = each
        whole = states.masked_fill(~present[..., None], -10).amax(2)
        between, cells, bands = self._dense("whole", whole).split([1, 5, 14], -1)

        said = torch.stack([lexical[..., 1, 14:17], lexical[..., 2, 17:20]], -2)
        sides = (sides.unflatten(-1, (_SHAPES, 2, 3)) + said[:, :, :, None]).softmax(-1)
        far = self._dense("distance", answers[:, :, :, 3:]).unflatten(-1, (_SHAPES, _REACH))
        far = (far.transpose(3, 4) + lexical[:, :, :, None, 3:, 20:] + self.short).softmax(-1)
        before, level, after = sides.split(1, -1)

        child, parent, goal = self._dense("roles", own).split([_KEYS, _KEYS, 1], -1)
        parents = child @ parent.mT / math.sqrt(_KEYS) + (salience + 1e-9).log()[:, :, None]
        parents = _softmax(torch.cat([goal + 2, parents], -1), self.earlier)
        return {
            "kinds": kinds,
            "ranks": (ranks + lexical[..., 0, :14]).unflatten(-1, (2, 7)),
            "offsets": torch.cat([before * far.flip(-1), level, after * far], -1),
            "shapes": shapes.softmax(-1),
            "votes": 2 * salience[..., None] * weight.sigmoid() * parents,
            "flanks": 2 * salience * flanks[..., 0].sigmoid(),
            "between": functional.softplus(between - 2),
            "cells": cells,
            "bands": bands.unflatten(-1, (2, 7)),
        }

    def _dense(self, name: str, inputs: Tensor) -> Tensor:
        rows, kernel = inputs.flatten(1, -2), self.weights[f"{name}/kernel"].flatten(2)
        if (bias := self.weights.get(f"{name}/bias")) is None:
            return rows.bmm(kernel).view(*inputs.shape[:-1], -1)
        return bias.flatten(1)[:, None].baddbmm(rows, kernel).view(*inputs.shape[:-1], -1)

    def _gru(self, words: Tensor, present: Tensor) -> Tensor:
        forward, backward = (self._dense(f"gru/{name}", words) for name in ("forward", "backward"))
        given = torch.stack([forward, backward.flip(2)], 1).flatten(0, 1)
        is_word = torch.stack([present, present.flip(1)]).repeat(len(words), 1, 1)[..., None]
        recurrent = self.weights["gru/recurrent"].flatten(0, 1)
        size = recurrent.shape[1]
        states = [words.new_zeros(len(given), len(present), size)]
        for step, counts in zip(given.unbind(2), is_word.unbind(2), strict=True):
            gates, new = step.split([2 * size, size], -1)
            more, recalled = states[-1].bmm(recurrent).split([2 * size, size], -1)
            keep, reset = (gates + more).sigmoid().chunk(2, -1)
            states.append(states[-1].lerp(new.addcmul(reset, recalled).tanh(), counts * (1 - keep)))
        forward, backward = torch.stack(states[1:], 2).unflatten(0, (-1, 2)).unbind(1)
        return torch.cat([forward, backward.flip(2)], -1)

    def _attend(self, own: Tensor, states: Tensor, places: Tensor, present: Tensor) -> Tensor:
        queries = self._dense("queries", own).unflatten(-1, (_QUESTIONS, _KEYS))
        keys = self._dense("keys", states).unflatten(-1, (_QUESTIONS, _KEYS))
        distance = torch.arange(present.shape[1], device=DEVICE) - places[..., None]
        members = torch.arange(len(own), device=DEVICE)[:, None, None, None]
        bias = self.weights["nearness"][members, distance.clamp(-_NEARBY, _NEARBY) + _NEARBY]
        scores = einsum("ebmqk,ebtqk->ebmqt", queries, keys) / math.sqrt(_KEYS)
        return _softmax(scores + _GAIN * bias.mT, present[:, None, None])


class Grounder:
    """Grounds parses on square maps of one size. What needs no parse is worked out once."""

    def __init__(self, objects: Tensor, water: Tensor) -> None:
        size = water.shape[1]
        self.planes, occupied = objects.flatten(2).float(), objects.any(1, keepdim=True).float()
        self.copies, self.occupied = self.planes.sum(2), occupied.flatten(2) > 0
        cross = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32)
        corners = np.array([[1, 0, 1], [0, 0, 0], [1, 0, 1]], np.float32)
        near = functional.conv2d(occupied, tensor(np.stack([cross, corners]))[:, None], padding=1)
        alone = near.sum(1, keepdim=True) == 0
        self.features = torch.cat([water[:, None], occupied, near, alone], 1).flatten(2)

        offset, places = np.subtract.outer(*[np.arange(size)] * 2), np.linspace(-1, 1, size)
        sides = np.stack([offset > 0, offset < 0])
        constants = (
            sides.reshape(-1, size).T,
            sides * np.exp(-np.square(offset / 3)),
            np.eye(2 * _REACH + 1)[offset.clip(-_REACH, _REACH).ravel() + _REACH].T,
            np.stack([places, places**2]),
            np.maximum(1 - 3 * np.abs(places - np.linspace(-1, 1, 7)[:, None]), 0),
        )
        floats = (tensor(np.ascontiguousarray(each, np.float32)) for each in constants)
        self.sides, self.flanking, self.moves, self.places, self.bands = floats
        self.area = (size, size)

    def __call__(self, parse: _Parse, task: Tensor) -> Tensor:
        named = einsum("ebmk,bkc->ebmc", parse["kinds"], self.planes[task])
        copies = named.detach().unflatten(-1, self.area)
        counts = torch.stack([copies.sum(-1), copies.sum(-2)], -2) @ self.sides
        counts = counts.unflatten(-1, (2, -1))
        some = counts.clamp(max=1)
        ranked = torch.cat([counts, some, some.prod(-2, keepdim=True)], -2)
        ranks = (parse["ranks"][..., :5, None] * ranked).sum(-2)
        unary = (named + 1e-9).log() + _by_cell(ranks + parse["ranks"][..., 5:] @ self.places)

        down, across = (parse["offsets"] @ self.moves).unflatten(-1, self.area).unbind(-3)
        down, scores = down * parse["shapes"][..., None, None], unary
        for _ in range(_DEPTH):
            landmarks = _softmax(scores, self.occupied[task])
            targets = (down @ landmarks.unflatten(-1, (1, *self.area)) @ across.mT).sum(3)
            support = parse["votes"].mT @ (targets.flatten(-2) + 1e-3).log()
            scores = unary + support[:, :, 1:]

        flanks = (parse["flanks"][..., None] * landmarks).sum(2).unflatten(-1, self.area)
        (up, below), (left, right) = (
            einsum(f"sij,{how}", self.flanking, flanks) for how in ("ebjw->sebiw", "ebhj->sebhi")
        )
        between = (up * below + left * right).flatten(-2)
        scores = support[:, :, 0] + parse["between"] * (between + 0.01).log()
        scores = scores + einsum("ebf,bfc->ebc", parse["cells"], self.features[task])
        return (scores + _by_cell(parse["bands"] @ self.bands)).log_softmax(-1)


def planner_step(inputs: Mapping[str, Any], compiled: bool = False) -> Entry:
    """An epoch of updates. The answer is the first weights' gradient, with no noise drawn."""
    settings, tasks = inputs["settings"], inputs["observations"]
    reader, tokens = Reader(inputs["weights"]), tensor(tasks["tokens"])
    ground = Grounder(tensor(tasks["objects"]), tensor(tasks["water"]).float())
    goals, optimizer = tensor(inputs["goals"]).flatten(1), Optimizer(reader.parameters(), settings)

    def loss(words: Tensor, task: Tensor) -> Tensor:
        if reader.training:
            dropped = torch.rand(words.shape, device=DEVICE) < settings["word_dropout"]
            words = words.masked_fill(dropped & (words > 0), inputs["unknown"])
        beliefs = ground(reader(words, ground.copies[task]), task).exp()
        noise = settings["label_noise"] / goals.shape[1] + 1e-20
        return -((beliefs + noise) * goals[task]).sum(-1).log().mean()

    lengths = (tokens > 0).sum(dim=1)
    step, first = compiled_if(compiled, loss), optimizer.flat.clone()

    def epoch() -> float:
        losses = []
        order = ((lengths > _SHORT) + torch.rand(len(tokens), device=DEVICE)).argsort()
        for task in order.view(-1, settings["batch_size"]):
            longest = max(int(lengths[task].max()), _MENTIONS)
            width = (_SHORT if longest <= _SHORT else None) if compiled else longest
            losses.append(optimizer.descend(step(tokens[task, :width], task)))
        return torch.stack(losses).mean().item()

    def answer(_: float) -> Answer:
        optimizer.flat.copy_(first)
        task = torch.arange(settings["batch_size"], device=DEVICE)
        reader.eval()
        gradient = torch.autograd.grad(value := step(tokens[task], task), optimizer.weights)
        reader.train()
        parts = zip(reader.weights, gradient, strict=True)
        return {"loss": value.item()} | {name: each.cpu().numpy() for name, each in parts}

    return Entry(epoch, answer, device_bytes)


compiled_planner_step = functools.partial(planner_step, compiled=True)


def _softmax(scores: Tensor, allowed: Tensor) -> Tensor:
    return scores.masked_fill(~allowed, -torch.inf).softmax(-1)


def _by_cell(along_axes: Tensor) -> Tensor:
    """Adds the score of each cell's row to that of its column."""
    return (along_axes[..., 0, :, None] + along_axes[..., 1, None, :]).flatten(-2)
