"""Small inputs that several test modules use."""

import gzip
import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np

from spatial import Task, make_world


def task(terrain=("..~", "...", "~.."), instruction="above the star", goal=(0, 1), **more):
    fields = {"id": "a", "objects": (("star", 0, 0),)} | more
    return Task(terrain=tuple(terrain), instruction=instruction, goal=goal, **fields)


def world(terrain, goal, env=None):
    return make_world(jnp.array(task(terrain).water), jnp.array(goal), ~task(terrain).walls, env)


def random_world(seed, shape):
    rng = np.random.default_rng(seed)
    return make_world(jnp.array(rng.random(shape) < 0.3), jnp.array(rng.integers(shape)))


def pad(grid, fill=0):
    return jnp.pad(jnp.asarray(grid), ((0, 2), (0, 3)), constant_values=fill)


def release_files():
    """A synthetic miniature in the layout of Puddle World's release, as contents by path."""
    cells = np.array([[0.0, 1.0, 2.0], [11.0, 0.0, 0.0]])
    goal = (np.int64(1), np.int64(2))
    rows = {(number, 0): ["x.png", "below star", goal, (1, 2), "correct"] for number in (1, 7, 20)}
    rows[1, 1] = ["x.png", "rejected", (0, 0), (1, 1), "wrong"]
    rows[1, 2] = ["x.png", "unchecked"]
    files = {}
    for subset in ("local", "global"):
        files[f"{subset}.p"] = rows
        files |= {f"{subset}/{number}.p": {"map": cells} for number in (1, 7, 20)}
    return {path: pickle.dumps(value, protocol=3) for path, value in files.items()}


def blocks_files():
    """A synthetic miniature in the layout of the blocks data: two sequences of two moves."""
    states = [
        [[-1.0, 0.1, 1.0], [0.5, 0.1, -0.3]],
        [[-1.0, 0.1, 1.0], [-0.83, 0.1, 1.0]],
        [[0.0, 0.1, -1.0], [-0.83, 0.1, 1.0]],
    ]
    notes = [
        {"type": "A0", "start": 1, "finish": 2, "notes": ["Slide it down"]},
        {"type": "A1", "start": 0, "finish": 2, "notes": ["Make a shape"]},
        {"type": "A0", "start": 0, "finish": 1, "notes": ["BMW touches UPS.", "Next to Adidas"]},
    ]
    lines = [{"decoration": d, "states": states, "notes": notes} for d in ("logo", "digit")]
    contents = gzip.compress("\n".join(map(json.dumps, lines)).encode(), mtime=0)
    return {f"{split}set.json.gz": contents for split in ("train", "dev", "test")}


def write_files(folder, files):
    for path, contents in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(contents)
    return folder


def snapshot(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: path.read_bytes() for path in paths if path.is_file()}


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def random_params(model, *inputs):
    shapes = jax.eval_shape(model.init, jax.random.key(0), *inputs)["params"]
    return jax.tree.map(lambda leaf: 0.3 * normal(*leaf.shape), shapes)
