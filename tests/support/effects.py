"""The effects without which a stage has nothing to act on."""

from sim_engine.interconnect.placement import PLACEMENTS

_FAILING = {"failures.node_mtbf": 20_000, "failures.repair": 20, "alarms.lead": 200, "checkpoint.cost": 5}
_POWER = {"power.node_watts": 100, "power.idle_watts": 20, "power.spread": 0.5}
# Checkpoints are the only transfers, since a job's own phases of I/O move with its hidden run time.
_WRITING = {"io": {"bandwidth": "100M", "fraction": 0}, "checkpoint": {"interval": 25, "cost": 4}}

_BY_NAME_OR_ROLE = {
    "fault-aware": _FAILING,
    "migrate": _FAILING,
    "share": _WRITING,
    **{f"{kind}coschedule": {"contention": True} for kind in ("", "blind-", "oracle-")},
    "malleable": {"malleability.share": 0.7, "malleability.pause": 5},
    **{name: {"interference.fraction": 0.5} for name in (*PLACEMENTS, "interference-aware")},
    "dvfs": _POWER,
    "power-cap": _POWER | {"power.cap": 10_000},
    "price-aware": _POWER | {"price.off_peak": 1, "price.peak": 3, "price.peak_hours": "0:20-12"},
}

NEED_MORE = {"agent", "batch-list", "round-robin", *_BY_NAME_OR_ROLE}
"""The stages that cannot run on a plain log."""


def effects_for(policy):
    words = [word for setting in policy.settings.items() for word in setting]
    return {key: value for word in words for key, value in _BY_NAME_OR_ROLE.get(word, {}).items()}
