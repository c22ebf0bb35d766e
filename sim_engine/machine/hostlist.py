"""Slurm's short form for lists of host names, as in `gpu[01-04,07],login`."""

import itertools
import math
import re
from collections.abc import Iterable

from sim_engine.base.errors import InputError, excerpt

MAX_HOSTS = 1_000_000

_HOST = r"(?:[^,\[\]]|\[[^\[\]]*\])+"
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


def expand_hosts(text: str) -> list[str]:
    if re.sub(_HOST, "", text).strip(","):
        raise InputError(f"{excerpt(text)} is not a list of hosts: its brackets do not pair up.")
    hosts: list[str] = []
    for pattern in re.findall(_HOST, text):
        pieces = re.split(r"\[(.*?)\]", pattern)  # every second one is the inside of a bracket
        choices = [_numbers(piece, text) if at % 2 else [piece] for at, piece in enumerate(pieces)]
        if len(hosts) + math.prod(map(len, choices)) > MAX_HOSTS:
            raise InputError(f"{excerpt(text)} names over {MAX_HOSTS:,} hosts.")
        hosts += map("".join, itertools.product(*choices))
    return hosts


def fold_hosts(hosts: Iterable[str]) -> str:
    """A list that expands to these names, in this order."""
    runs: list[list[str]] = []  # what stands before the last number, its first and last value, and what follows
    for host in hosts:
        match = re.fullmatch(r"(.*?)([0-9]{1,9})([^0-9]*)", host)
        before, number, after = match.groups() if match else (host, "", "")
        last = runs[-1] if runs else ["", "", "", ""]
        if last[1] and [before, number, after] == [last[0], str(int(last[2]) + 1).zfill(len(last[1])), last[3]]:
            last[2] = number
        else:
            runs.append([before, number, number, after])
    return ",".join(f"{a}{low}{z}" if low == high else f"{a}[{low}-{high}]{z}" for a, low, high, z in runs)


def _numbers(ranges: str, text: str) -> list[str]:
    numbers: list[str] = []
    for item in ranges.split(","):
        match = _RANGE.fullmatch(item)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < MAX_HOSTS - len(numbers):
            raise InputError(f"{excerpt(text)} is not a list of hosts: {excerpt(item)} is not a range such as 01-16.")
        numbers += [str(number).zfill(len(match[1])) for number in range(int(match[1]), int(match[2] or match[1]) + 1)]
    return numbers
