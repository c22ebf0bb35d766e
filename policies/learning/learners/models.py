"""The networks of `Design` in JAX, and the critics that only learning needs."""

from typing import Any

from policies.learning.design import HORIZONS, Design, Shapes, shapes_of, split
from policies.learning.learners.lazy_jax import jax, jnp
from policies.learning.learners.minibatches import Minibatch

MASKED = -1e9  # the score of an empty place: its probability is exactly 0, and no gradient is NaN

_CRITIC_WIDTHS = (64, 32, 8, 1)


def _stack(parameters: dict[str, Any], name: str, values: Any, first: int = 0) -> Any:
    layer = first
    while f"{name}.{layer}.weight" in parameters:
        values = jax.nn.relu(values) if layer else values
        values = values @ parameters[f"{name}.{layer}.weight"] + parameters.get(f"{name}.{layer}.bias", 0)
        layer += 1
    return values


def _inputs(parameters: dict[str, Any], batch: Minibatch) -> tuple[Any, Any]:
    if "filter.weight" not in parameters:
        return batch.rows, batch.context
    (first, second), bias = parameters["filter.weight"], parameters["filter.bias"]
    rows, context = (first * part[:, 0::2] + second * part[:, 1::2] + bias for part in (batch.rows, batch.context))
    return rows, context


def _per_job(parameters: dict[str, Any], name: str, batch: Minibatch, window: int) -> Any:
    """Apply one stack to each job with its context. The result is per step, place and output; empty places get 0."""
    rows, context = _inputs(parameters, batch)
    matrix, count = parameters[f"{name}.0.weight"], rows.shape[1]
    first = rows @ matrix[:count] + parameters.get(f"{name}.0.bias", 0)
    if context.shape[1]:
        first += (context @ matrix[count:]).at[batch.step].get(mode="clip", indices_are_sorted=True)
    values = _stack(parameters, name, first, first=1)
    return jnp.zeros((len(context), window, values.shape[1])).at[batch.step, batch.place].set(values, mode="drop")


def _on_offer(batch: Minibatch, window: int) -> Any:
    return jnp.arange(window) < batch.offered[:, None]


def predictions(design: Design, vector: Any, batch: Minibatch) -> Any:
    """Per step, place, resource and horizon: the change of use. Over the offered places, action heads sum to 0."""
    parameters, resources = split(vector, design.shapes), len(design.spec.resources)
    inputs = jnp.concatenate([batch.rows, batch.context], axis=1)
    use_at, goal_at = design.inputs - 2 * resources, design.inputs - resources
    parts = {"state": inputs[:, :use_at], "use": inputs[:, use_at:goal_at], "goal": inputs[:, goal_at:]}
    joint = jax.nn.relu(jnp.concatenate([_stack(parameters, name, part) for name, part in parts.items()], axis=1))
    expectation, actions = (
        _stack(parameters, name, joint).reshape(len(joint), -1, resources, len(HORIZONS))
        for name in ("expectation", "action")
    )
    offered = _on_offer(batch, design.spec.window)[:, :, None, None]
    return expectation + actions - jnp.mean(actions, axis=1, keepdims=True, where=offered)


def scores(design: Design, vector: Any, batch: Minibatch) -> Any:
    """The network's score for each step and place: a logit, or a Q-value."""
    parameters, window = split(vector, design.shapes), design.spec.window
    if design.network == "kernel":
        values = _per_job(parameters, "scores", batch, window)
    elif design.network == "window":
        values = _stack(parameters, "scores", jnp.concatenate(_inputs(parameters, batch), axis=1))
    else:
        goal, weights = batch.context[:, -len(design.spec.resources) :], jnp.array(design.horizon_weights, jnp.float32)
        values = (predictions(design, vector, batch) @ weights * goal[:, None]).sum(axis=2)
    values = values.reshape(len(values), window, design.heads)
    values = (values * batch.context[:, None, -design.heads :]).sum(axis=2) if design.objectives else values[:, :, 0]
    return jnp.where(_on_offer(batch, window), values, MASKED)


def taken(values: Any, batch: Minibatch) -> Any:
    """Select the value of the action taken from values per step and place."""
    return values[jnp.arange(len(values)), batch.action]


def critic_shapes(design: Design) -> Shapes:
    """For a kernel network, RLScheduler's critic: a second kernel, then layers over its window of outputs."""
    spec = design.spec
    context = spec.context + len(design.objectives)
    if design.network != "kernel":
        return shapes_of({"value": (spec.window * spec.per_job + context, *design.hidden, 1)})
    per_job = (spec.per_job + context, *design.hidden, 1)
    return shapes_of({"job": per_job, "value": (spec.window + context, *_CRITIC_WIDTHS)})


def state_values(design: Design, critic: Any, batch: Minibatch) -> Any:
    """The critic's estimate of the return from each step."""
    parameters = split(critic, critic_shapes(design))
    jobs = _per_job(parameters, "job", batch, design.spec.window)[:, :, 0] if design.network == "kernel" else batch.rows
    return _stack(parameters, "value", jnp.concatenate([jobs, batch.context], axis=1))[:, 0]
