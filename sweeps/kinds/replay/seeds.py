"""Whether a replay depends on its seed. If that cannot be known, the answer is yes."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import policies
from policies.learning.weights import open_weights
from policies.registry import STAGES
from policies.stage_settings import WEIGHTS
from sim_engine import InputError
from sim_engine.effects.settings import Effects, effect_keys

# These stages draw random numbers, as does every stage or formula with "random" in its name.
_DRAWING_STAGES = ("mcts", "predictive", "bbsched", "genetic", "hybrid", "interference-aware")
_DRAWING_PARAMETERS = (".error", ".sample")  # an oracle and an agent draw only if these are set


def replay_draws(settings: Mapping[str, Any], effects: Effects) -> bool:
    """`settings` are those of a candidate, which may change the study's `effects`."""
    try:
        effects = effects.changed(effect_keys(settings))
    except InputError:  # its simulations then fail and say why
        return True
    return effects.draws or any(_setting_draws(key, value) for key, value in settings.items())


def _setting_draws(key: str, value: Any) -> bool:
    if key.endswith(_DRAWING_PARAMETERS):
        return bool(value)
    if key == WEIGHTS:
        with suppress(InputError):
            return bool(open_weights(value).features)  # a user's feature may read job.random
    return isinstance(value, str) and ("random" in value or value in _DRAWING_STAGES or is_a_users_stage(value))


def is_a_users_stage(name: str) -> bool:
    built_in = Path(policies.__file__).parent
    return any(not Path(kinds[name].source).is_relative_to(built_in) for kinds in STAGES.values() if name in kinds)
