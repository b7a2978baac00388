"""Grounded spatial reasoning: from an instruction and a map to a value map.

After Janner, Narasimhan and Barzilay, "Representation Learning for Grounded Spatial Reasoning",
TACL 2018. The public names are those in `__all__` here, in `spatial.drawing` and in
`spatial.envs.gymnax` and `spatial.envs.gymnasium`.
"""

from spatial.agent import Agent, Builder
from spatial.data.blocks import read_blocks, read_moves
from spatial.data.encoding import Observation, TrainingSet, encode_tasks
from spatial.data.files import format_tasks, read_tasks
from spatial.data.generated import generate_tasks
from spatial.data.grammar.instructions import generate_open_tasks
from spatial.data.layouts import generate_layout
from spatial.data.moves import Move
from spatial.data.puddleworld import read_puddleworld
from spatial.data.sail import read_sail
from spatial.data.tasks import Task
from spatial.envs.episodes import Trajectory, rollout
from spatial.envs.planning import bellman_backup, evaluate_policy, softmax_policy, value_iteration
from spatial.envs.processes import Process, Turning
from spatial.envs.world import (
    MOVES,
    Env,
    GridWorld,
    Timestep,
    World,
    destination,
    make_world,
    reset,
    step,
)
from spatial.errors import InputError
from spatial.evaluation.metrics import score
from spatial.learning.base import Learner, train_epochs
from spatial.learning.belief import BeliefLearner
from spatial.learning.goals import GoalLearner
from spatial.learning.gradient import GradientLearner, TrainState, apply_training
from spatial.learning.reward import RewardLearner
from spatial.learning.supervised import SupervisedLearner
from spatial.learning.trials import train_trials
from spatial.models.base import Model
from spatial.models.blocks.model import Mover
from spatial.models.goal.belief import BeliefModel
from spatial.models.goal.follower import Follower
from spatial.models.goal.goal_map import GoalMap
from spatial.models.goal.planner import OpenPlanner, Planner
from spatial.models.paper.cnn_lstm import CnnLstm
from spatial.models.paper.lstm import read_instruction
from spatial.models.paper.uvfa import UvfaPos, UvfaText
from spatial.models.paper.value_map import NoGradient, ValueMap
from spatial.prediction import Prediction
from spatial.text.encoders import TextEncoder
from spatial.text.minilm import MiniLM
from spatial.text.vocabulary import Reading, Vocabulary

__all__ = [
    "MOVES",
    "Agent",
    "BeliefLearner",
    "BeliefModel",
    "Builder",
    "CnnLstm",
    "Env",
    "Follower",
    "GoalLearner",
    "GoalMap",
    "GradientLearner",
    "GridWorld",
    "InputError",
    "Learner",
    "MiniLM",
    "Model",
    "Move",
    "Mover",
    "NoGradient",
    "Observation",
    "OpenPlanner",
    "Planner",
    "Prediction",
    "Process",
    "Reading",
    "RewardLearner",
    "SupervisedLearner",
    "Task",
    "TextEncoder",
    "Timestep",
    "TrainState",
    "TrainingSet",
    "Trajectory",
    "Turning",
    "UvfaPos",
    "UvfaText",
    "ValueMap",
    "Vocabulary",
    "World",
    "apply_training",
    "bellman_backup",
    "destination",
    "encode_tasks",
    "evaluate_policy",
    "format_tasks",
    "generate_layout",
    "generate_open_tasks",
    "generate_tasks",
    "make_world",
    "read_blocks",
    "read_instruction",
    "read_moves",
    "read_puddleworld",
    "read_sail",
    "read_tasks",
    "reset",
    "rollout",
    "score",
    "softmax_policy",
    "step",
    "train_epochs",
    "train_trials",
    "value_iteration",
]
