"""How Slurm spells amounts of resources: lists of TRES, of GRES and of licences, and requests for memory."""

import math
import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache

from sim_engine.base.units import MAX_TIME, parse_prefixed
from sim_engine.machine.resources import GRES, LICENSE
from sim_engine.tables.spellings import count

TYPED = "typed_"  # before the name of a resource that is counted by type. Its plain count includes those counts.

_MEBIBYTE = 1 << 20
_PER_CPU = (1 << 31) * _MEBIBYTE  # a flag that some versions print as part of the amount
_NO_GRES = ("gpumem", "gpuutil", "none", "help", "gres", "per_node", "per_job", "per_task", "per_socket")
_GRES = re.compile(  # some versions print the number of the plugin for GPUs
    r"(?:gres[:/])?([a-z][\w.-]{0,63}|7696487)(?::([^:=]+?))??(?:[:=](\d{1,12}[kmgtp]?))?", re.ASCII | re.IGNORECASE
)
_LICENSE = re.compile(r"([\w.@-]{1,100})(?:[:*=](\d{1,9}))?", re.ASCII)


@lru_cache(1 << 16)
def tres_item(item: str) -> dict[str, float]:
    """Parse one item of a list such as `cpu=12,gres/gpu=2,mem=62.50G,node=1`."""
    if item.endswith("+"):
        return {"cut": 1}
    key, value = item.split("=")
    kind, _, name = key.partition("/")
    kind = kind.lower()
    if kind in ("cpu", "node"):
        return {"size" if kind == "cpu" else "nodes": count(value)}
    if kind in ("mem", "bb"):
        return {"memory" if kind == "mem" else "burst_buffer": _without_flag(parse_prefixed(value, bare=_MEBIBYTE))}
    if kind == "energy":
        return {"energy": parse_prefixed(value, 1000)}
    if kind == "license":
        return {LICENSE + name: count(value)}
    plain, typed = name.lower().partition(":")[0], TYPED * (":" in name)
    if kind == "gres" and plain == "gpu":
        return {f"{typed}gpus": count(value)}
    if kind == "gres" and plain and plain not in _NO_GRES:
        with suppress(ValueError):
            return {typed + GRES + plain: amount} if (amount := count(value)) <= MAX_TIME else {}
    return {}


def license_item(item: str) -> dict[str, float]:
    """Parse one item of the field Licenses, such as `matlab:2`."""
    name, _, number = item.partition(":")
    return {"cut": 1} if item.endswith("+") else {LICENSE + name: count(number or "1")}


def requested_licenses(text: str) -> dict[str, float]:
    """The licences in the value of `--licenses`. A choice among several, as in `a|b`, gives none."""
    found = Counter[str]()
    for match in filter(None, map(_LICENSE.fullmatch, re.split("[,;]", text))):
        found[LICENSE + match[1]] += int(match[2] or 1)
    return {name: float(number) for name, number in found.items()}


def gres_list(text: str) -> tuple[dict[str, float], str]:
    """The amounts in a list such as `gpu:a100:2,nvme:1`, and the type of its GPUs if they have just one."""
    found, kinds = dict[str, float](), set()
    for match in filter(None, map(_GRES.fullmatch, re.sub(r"\([^()]*\)", "", text).split(","))):
        name, amount = match[1].lower(), count((match[3] or "1").upper())
        if name not in _NO_GRES and amount <= MAX_TIME:
            name = "gpus" if name in ("gpu", "7696487") else GRES + name
            found[name] = found.get(name, 0) + amount
            kinds |= {(match[2] or "").lower()} if name == "gpus" else set()
    return found, kinds.pop() if len(kinds) == 1 else ""


def _without_flag(amount: float) -> float:
    return amount if amount < _PER_CPU else math.nan


def requested_memory(text: str) -> dict[str, float]:
    """The amount, under `c` if it is per CPU, `n` if per node, and the empty key if it is the job's total."""
    if text.endswith("?"):
        return {}
    per = text[-1].lower() if text[-1] in "cnCN" else ""
    number = text[: -1 if per else None]
    amount = parse_prefixed(number, bare=_MEBIBYTE)
    if amount >= _PER_CPU and number[-1] in "Mm":
        return {"c": _without_flag(amount - _PER_CPU)}
    return {per: _without_flag(amount)}
