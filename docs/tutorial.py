# %% [markdown]
# # Tutorial
#
# In about 15 minutes you will train an agent, look inside it, write a model of your own, sweep it,
# and compare the two. All the data is synthetic, so nothing is downloaded.
#
# This page is the script `docs/tutorial.py`. Run it with Python after `make install`, or open it as
# a notebook with Jupytext. It writes under `runs/tutorial`.

# %%
import flax.linen as nn
import jax.numpy as jnp

import experiments
import spatial
from spatial.drawing import format_prediction

SHARED = {"data.name": "generated", "data.maps": 150, "train.epochs": 6}

# %% [markdown]
# ## Train an agent
#
# A *task* is a map, an instruction and the cell that it means. The planner is never shown that
# cell. It walks where it believes the goal to be, and learns from whether it is rewarded.
#
# A config holds every setting of an experiment. We start from the built-in `puddle_planner`, and
# change some fields by their dotted names. `train` keeps its checkpoints in a folder, and resumes
# if you run it again. Most of its first minute goes on compiling.

# %%
config = experiments.load_config("puddle_planner", SHARED | {"model.members": 1})
validation = experiments.train(config, "runs/tutorial/planner")
print(f"It finds the exact cell in {validation['accuracy']:.0%} of the validation tasks.")

# %% [markdown]
# ## Look inside
#
# `load_run` gives a run's config, history and weights. Its `model` is an `Agent`, which takes
# tasks. The agent predicts a *value map*: the reward that it expects from each cell onwards.

# %%
run = experiments.load_run("runs/tutorial/planner")
task = spatial.generate_tasks(seed=7, maps=1)[0]
(prediction,) = run.model.predict([task])
print(format_prediction(task, prediction))

# %% [markdown]
# The planner reads an instruction as a few *mentions*. Each is a word that names a landmark, with
# an offset from there to the goal, as `[down, right]`. The one of most weight matters most.

# %%
for word, mention in run.model.explain(task)["mentions"].items():
    print(word, mention["landmark"], mention["offset"], f"weight {mention['weight']:.2f}")

# %% [markdown]
# ## Write a model
#
# A `BeliefModel` is a Flax module that gives the log probability of each cell being the goal.
# groundlab does the rest: it plans, explores and learns from reward. This one reads the instruction
# with an LSTM, and matches that against the objects around each cell.


# %%
class Nearby(spatial.BeliefModel):
    features: int = 32  # This becomes the config field model.features.

    @nn.compact
    def log_beliefs(self, observation, training):
        text = spatial.read_instruction(observation, self.token_count, 16, self.features)  # [B, F]
        planes = observation.object_planes.transpose(0, 2, 3, 1)  # [B, H, W, kinds of object]
        cells = nn.Conv(self.features, (5, 5))(planes.astype(jnp.float32))
        logits = jnp.einsum("bhwf,bf->bhw", cells, text)
        log_belief = nn.log_softmax(logits, axis=(1, 2), where=observation.mask)
        return log_belief[None]  # The first axis is for the members of an ensemble.


# %% [markdown]
# ## Sweep it
#
# A config names your class as `module:Name`. These six trials differ only in their seed and in a
# float, so one compiled program trains them all.

# %%
grid = {"train.learning_rate": [0.003, 0.03], "seed": [0, 1, 2]}
fields = SHARED | {"model.name": f"{__name__}:Nearby"}
summary = experiments.sweep("puddle_planner", "runs/tutorial/mine", grid, fields, metric="accuracy")
for row in summary["ranking"]:
    print(row["setting"], f"accuracy {row['mean']:.2f}")

# %% [markdown]
# ## Compare and plot
#
# `compare` scores every run on the same tasks, and tests each setting against the first. Its
# intervals count both the seeds and the maps. `plot` draws each setting's mean, in a band from its
# lowest seed to its highest.

# %%
folders, names = ["runs/tutorial/planner", "runs/tutorial/mine"], ["Planner", "Slow", "Fast"]
comparison = experiments.compare(*folders, names=names, columns=["accuracy", "distance"], flips=2)
print(experiments.format_comparison(comparison))
experiments.plot(*folders, names=names, metric="accuracy").savefig("runs/tutorial/curves.pdf")

# %% [markdown]
# Expect the planner to be far ahead. `Nearby` sees only two cells around each cell, so it
# cannot tell which of several rocks is the westernmost.
#
# ## Where next
#
# The `groundlab` command does all of this from a shell. For it to find your model, put the class in
# a file of its own, as [Add your own component](extending.md) shows. To use the other system, read
# [Align your own text](aligning.md).
