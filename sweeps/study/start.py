"""Where a search begins."""

from contextlib import suppress

from sim_engine import InputError
from sim_engine.base.overrides import flatten
from sweeps.study.schema import Settings, Study


def own_settings(study: Study) -> Settings:
    """The settings of a trial that changes nothing, defaults included, under the keys that a `space` uses.

    A policy may be incomplete without a trial's values, as a formula is without its constants. It then has only the
    settings that are written in the study.
    """
    if not study.space:
        return {}
    keys = study.model_dump(mode="json")
    policy = dict(keys.get("policy") or {})
    machine = flatten({"machine": keys["machine"]}) if isinstance(keys.get("machine"), dict) else {}
    settings = {**machine, "policy": policy.pop("name", "easy"), **policy}
    with suppress(InputError):
        settings |= study.check_trial({})
    return settings
