"""What every model is."""

from collections.abc import Sequence
from typing import ClassVar

import flax.linen as nn

from spatial.data.tasks import Task


class Model(nn.Module):
    """Maps a batch of observations to value maps, which are zero on padding.

    Attributes:
        token_count: `Vocabulary.token_count`.
        sees_goal: Whether its observations reveal the goal.
        cells_at_once: About how many cells a batch has when many tasks are predicted.
    """

    token_count: int

    sees_goal: ClassVar[bool] = False
    cells_at_once: ClassVar[int] = 5_000

    @nn.nowrap
    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""

    @nn.nowrap
    def check(self, tasks: Sequence[Task]) -> None:
        """Raises `InputError` on a task that this model cannot read."""
