"""The settings of Slurm that `tune` searches."""

import re
from collections.abc import Mapping
from typing import Any

from policies.slurm.settings import WEIGHTS
from sim_engine import Workload
from sim_engine.base.units import DAY
from sweeps.sites.site import Site

PROMISES = tuple(f"order.{name}" for name in ("fairshare", "partition", "qos", "cpus", "memory", "nodes", "gpus"))

_HEAVIEST = 100_000
_SPAN = 10_000  # from the lightest weight that is tried to the heaviest


def slurm_space(workload: Workload, start: Mapping[str, Any], site: Site) -> dict[str, Any]:
    """The weights that the site has promised its users stay fixed, and no other weight may exceed its heaviest."""

    def around(key: str, *choices: float) -> dict[str, list[float]]:
        values = sorted({start[key], *map(type(start[key]), choices)} - {0})
        return {key: values} if values != [start[key]] else {}

    written = site.slurm.written if site.slurm else {}
    promised = [key for key in PROMISES if start[key]]
    texts = [written.get(key, "") for key in ("priorityweightassoc", "priorityweighttres")]  # promises too
    others = [int(weight) for text in texts for weight in re.findall(r"(?:^|=)(\d{1,10})", text)]
    heaviest = (
        max(100, *others, *(start[key] for key in (*WEIGHTS, *PROMISES))) if promised or any(others) else _HEAVIEST
    )
    weight = {"low": max(1, heaviest // _SPAN), "high": heaviest, "log": True}
    space: dict[str, Any] = {
        key: weight for key in _weights(workload, bool(site.slurm) or workload.from_slurm) if key not in promised
    }
    space |= {"order.favor_small": [False, True], "order.small_relative_to_time": [False, True]}
    space |= around("order.max_age", DAY, 3 * DAY, 7 * DAY, 14 * DAY, 28 * DAY)
    window = max(DAY, min(-(-workload.limit.max() // DAY) * DAY, 30 * DAY))  # Slurm's manual advises the longest limit
    # Slurm wants each of its limits per user, association and partition within bf_max_job_test.
    inner = max(start[f"backfill.bf_max_job_{name}"] for name in ("user", "user_part", "assoc", "part"))
    depths = [depth for depth in (30, 100, 500) if depth >= inner]
    return space | around("backfill.bf_window", DAY, window) | around("backfill.bf_max_job_test", *depths)


def _weights(workload: Workload, is_slurm: bool) -> list[str]:
    """The weights that can matter for this log. At a Slurm site, fair share is tried only if its shares are known."""
    keys, machine = ["order.age", "order.size"], workload.machine
    if workload.has_users and (not is_slurm or (machine and machine.accounts)):
        keys.append("order.fairshare")
    if machine:
        requests = workload.requests
        for key, sections, places in (
            ("order.partition", machine.partitions, requests.partition),
            ("order.qos", machine.qos, requests.qos),
        ):
            priorities = [*(section.priority for section in sections.values()), 0]
            if len({priorities[place] for place in set(places.tolist())}) > 1:
                keys.append(key)
    return keys
