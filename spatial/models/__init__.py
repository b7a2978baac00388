"""Models: Flax modules from a batch of observations to value maps that are zero on padding."""

from spatial.models.base import Model
from spatial.models.goal.follower import Follower
from spatial.models.goal.goal_map import GoalMap
from spatial.models.goal.planner import OpenPlanner, Planner
from spatial.models.paper.cnn_lstm import CnnLstm
from spatial.models.paper.uvfa import UvfaPos, UvfaText
from spatial.models.paper.value_map import NoGradient, ValueMap

MODELS: dict[str, type[Model]] = {
    "value_map": ValueMap,
    "no_gradient": NoGradient,
    "cnn_lstm": CnnLstm,
    "uvfa_text": UvfaText,
    "uvfa_pos": UvfaPos,
    "goal_map": GoalMap,
    "planner": Planner,
    "open_planner": OpenPlanner,
    "follower": Follower,
}
