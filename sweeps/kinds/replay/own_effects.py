"""Checking the keys of users' effects in a replay study, which is possible only once its plugins are loaded."""

from collections.abc import Iterable

from policies.plugins import Plugin
from sim_engine.base.documents import BadKeyError, validate
from sim_engine.base.errors import suggest
from sim_engine.base.overrides import top_key
from sim_engine.effects.registry import BUILT_IN_EFFECTS, EFFECTS, UNSWITCHED
from sim_engine.effects.settings import Effects
from sim_engine.effects.switches import effects_in, unswitched_message
from sweeps.kinds.replay.schema import ReplayStudy


def checked_effects(study: ReplayStudy, plugins: Iterable[Plugin]) -> Effects:
    """The study's effects, with the defaults of the users'. Others that this process knows are not the study's."""
    defined = effects_in({source for plugin in plugins for source in plugin.program.sources})
    known, given, changed = {*defined, *effects_in({""})}, study.effects.own, set(map(top_key, study.changed_keys))
    used = {name for name, keys in given.items() if keys not in (None, False) or name not in EFFECTS}
    for name in sorted((used | changed & EFFECTS.keys()) - known):
        hint = suggest(name, [*defined, *study.top_keys()])
        hint += "" if hint.startswith("Did you mean") else " For an effect of your own, list its file under 'plugins'."
        raise BadKeyError((name,), f"unknown key. {hint}")
    for name in defined:
        if name not in given:  # else a space that varies its keys would be compared with baselines that lack it
            raise BadKeyError(("plugins",), unswitched_message(name, f"'{name}: true'", f"'{name}: false'"))
    UNSWITCHED.difference_update(given)
    own = {name: given.get(name) for name in sorted((used | changed & known) - BUILT_IN_EFFECTS.keys())}
    if not (own or given):
        return study.effects
    return validate(Effects, study.effects.model_dump(exclude=set(given)) | own).changed({})
