"""Pictures of a prediction: a Matplotlib figure, or text for a terminal."""

from spatial.drawing.figure import draw_prediction
from spatial.drawing.mentions import Mention, read_mentions
from spatial.drawing.path import greedy_path
from spatial.drawing.text import format_prediction

__all__ = ["Mention", "draw_prediction", "format_prediction", "greedy_path", "read_mentions"]
