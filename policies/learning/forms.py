"""The two forms of the agents of CQGym and DRAS: the default one, and that of their papers.

Their reward `capability` is all but highest for choosing the oldest job, so with it they learn EASY. Their dense
network has weights of its own for each place in the window, and learns more slowly than one for all places.
"""

from typing import Any

from policies.learning.recipes import Recipe

FOR_SLOWDOWN: dict[str, Any] = {"reward": ("mean_bounded_slowdown",), "network": "kernel", "hidden": (16,), "slots": 8}
FOR_SLOWDOWN |= {"episodes": 4, "updates": 120, "validations": 8}

DRAS: dict[str, Any] = {"observation": "nodes", "slots": 16, "pair_filter": True, "curriculum": True}

AS_CQGYM: dict[str, Any] = {key: Recipe.model_fields[key].default for key in (*FOR_SLOWDOWN, "learning_rate")}
AS_DRAS: dict[str, Any] = AS_CQGYM | {"slots": 128}
