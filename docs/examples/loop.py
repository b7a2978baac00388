"""A plain Optax loop for a `BeliefModel`: here a transformer, or else `spatial.Planner`."""

import jax
import optax
from compass import Compass
from transformer import Transformer

import spatial

tasks, optimizer = Compass().load_tasks(), optax.adamw(5e-3)
vocabulary = spatial.Vocabulary.from_tasks(tasks["train"])
data, model = spatial.encode_tasks(tasks["train"], vocabulary), Transformer(vocabulary.token_count)


@jax.jit
def update(params: optax.Params, opt_state: optax.OptState, key: jax.Array, data: tuple) -> tuple:
    """Takes a step on the negative log likelihood of a random batch's goals."""
    batch_key, dropout_key = jax.random.split(key)
    rows = jax.random.choice(batch_key, len(tasks["train"]), (32,))
    seen, (_, is_goal, _) = jax.tree.map(lambda x: x[rows], data)

    def loss(params: optax.Params) -> jax.Array:
        options = {"method": "log_beliefs", "training": True, "rngs": {"dropout": dropout_key}}
        log_beliefs = model.apply({"params": params}, seen, **options)  # [members, batch, H, W]
        return -log_beliefs.mean(where=is_goal)

    updates, opt_state = optimizer.update(jax.grad(loss)(params), opt_state, params)
    return optax.apply_updates(params, updates), opt_state


params = jax.jit(model.init)(jax.random.key(0), data.observations)["params"]
opt_state = optimizer.init(params)
for key in jax.random.split(jax.random.key(1), 150):
    params, opt_state = update(params, opt_state, key, data)
scores = spatial.Agent(model, params, vocabulary).score(tasks["validation"])
print({name: round(float(each.mean()), 2) for name, each in scores.items()})
