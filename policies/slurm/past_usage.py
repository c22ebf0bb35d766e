"""The fair-share usage that users had built up before a log began, from what `sshare` shows at the dump."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from policies.slurm.conf import ABSENT
from policies.slurm.listings import read_rows
from sim_engine.machine.machine import Machine
from sim_engine.workloads.arrays import places_in
from sim_engine.workloads.columns import NEVER_STARTED
from sim_engine.workloads.on_machine.amounts import billing_of
from sim_engine.workloads.workload import Workload

Usage = dict[tuple[str, str], float]  # billed seconds, by account in lower case and user

_MARGIN = 1.02
_MOST_HALF_LIVES = 10  # after so many, a thousandth of the earlier usage is left, and errors grow a thousandfold


def read_usage(path: Path, cluster: str) -> Usage:
    """The RawUsage of each user's association. A user's associations for single partitions are added up."""
    usage: Usage = {}
    for row in read_rows(path) or ():
        account, user, own = (row.get(key, ABSENT).text.strip() for key in ("account", "user", "cluster"))
        if user and (raw := row.get("rawusage", ABSENT)).text and own.lower() in ("", cluster or own.lower()):
            if not re.fullmatch(r"\d{1,20}(\.\d*)?(e\+?\d\d?)?", raw.text, re.IGNORECASE):
                raw.refuse("a number of billed seconds")
            usage[account.lower(), user] = usage.get((account.lower(), user), 0) + float(raw.text)
    return usage


def usage_before(log: Workload, machine: Machine, at_dump: Usage, time: float, half_life: float) -> Usage:
    """The usage as it stood at the first submit, of the associations whose jobs in the log cannot explain theirs.

    `machine` and `half_life` are those under which Slurm counted, and `time` is that of the dump. Recorded starts play
    no part: each job is taken to have started when it was submitted.
    """
    rate = math.log(2) / half_life if half_life else 0.0
    span = max(time - float(log.submit[0]), 0.0)
    if rate * span > _MOST_HALF_LIVES * math.log(2) or not {"account", "user_name"} <= log.column_names:
        return {}
    ran = np.clip(time - log.submit, 0, log.runtime) * (places_in(log, "background", [NEVER_STARTED]) < 0)
    left = np.exp(-rate * (time - log.submit - ran).clip(0)) * -np.expm1(-rate * ran) / rate if rate else ran
    billed = _billed(log, machine)
    (accounts, account_codes), (users, user_codes) = log.texts("account"), log.texts("user_name")
    pairs, codes = np.unique(account_codes * len(users) + user_codes, return_inverse=True)
    whole, decayed = dict.fromkeys(at_dump, 0.0), dict.fromkeys(at_dump, 0.0)
    sums = np.bincount(codes, billed * ran), np.bincount(codes, billed * left)
    for pair, own_whole, own_decayed in zip(pairs, *sums, strict=True):
        if (key := (accounts[pair // len(users)].lower(), users[pair % len(users)])) in at_dump:
            whole[key] += float(own_whole)
            decayed[key] += float(own_decayed)
    growth = math.exp(rate * span)
    return {key: (raw - decayed[key]) * growth for key, raw in at_dump.items() if raw > _MARGIN * whole[key]}


def _billed(log: Workload, machine: Machine) -> NDArray[np.float64]:
    """What each job is charged for a second."""
    partition, nodes = places_in(log, "partition", machine.partitions), log.amounts("nodes").astype(np.int64).clip(1)
    factors = np.array([*(qos.usage_factor for qos in machine.qos.values()), 1.0])
    return billing_of(replace(log, machine=machine), partition, nodes) * factors[places_in(log, "qos", machine.qos)]
