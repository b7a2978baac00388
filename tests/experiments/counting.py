"""The base of the toy systems whose score is a formula in the step."""

import numpy as np

from experiments import Objective, System


class Counting(System):
    """Its state is its step. A subclass gives `evaluate`, which returns a `score` to maximize."""

    objectives = (Objective("score", maximize=True),)

    def init(self):
        return {"step": np.zeros((), np.int32)}

    def advance(self, state, steps):
        return {"step": np.asarray(state["step"] + steps, np.int32)}, {}
