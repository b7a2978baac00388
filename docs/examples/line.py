"""A system: anything with a state that advances gets resuming, sweeps and reports."""

import json
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

import experiments


class Line(experiments.System):
    """Finds the slope of y = 3x by gradient descent."""

    fields: ClassVar = {"train.epochs": 20, "train.learning_rate": 0.5}
    objectives = (experiments.Objective("mse", maximize=False),)

    def init(self) -> Any:
        return {"slope": jax.random.normal(jax.random.key(self.config.seed))}

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        for _ in range(steps):
            loss, gradient = jax.value_and_grad(_mse)(state["slope"])
            state = {"slope": state["slope"] - self.config.train.learning_rate * gradient}
        return state, {"loss": float(loss)}

    def evaluate(self, weights: Any) -> dict[str, float]:
        return {"mse": float(_mse(weights["slope"]))}

    @classmethod
    def predict(cls, trained: experiments.Trained, path: Path, encoding: str) -> list[Any]:
        records = map(json.loads, path.read_text(encoding or "utf-8").splitlines())
        return [{"y": float(trained.weights["slope"] * record["x"])} for record in records]


def _mse(slope: jax.Array) -> jax.Array:
    return jnp.mean(((slope - 3) * jnp.linspace(-1, 1)) ** 2)
