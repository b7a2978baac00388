"""Learners. Each has a pure `init` and `train_epoch`; `train_epochs` compiles a run of epochs."""

from spatial.learning.base import Learner
from spatial.learning.belief import BeliefLearner
from spatial.learning.goals import GoalLearner
from spatial.learning.reward import RewardLearner
from spatial.learning.supervised import SupervisedLearner

LEARNERS: dict[str, type[Learner]] = {
    "reward": RewardLearner,
    "supervised": SupervisedLearner,
    "belief": BeliefLearner,
    "goals": GoalLearner,
}
