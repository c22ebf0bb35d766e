"""The numbers of the link-load model that a calibration fits."""

from typing import NamedTuple


class Coefficients(NamedTuple):
    """The defaults are the unfitted model: fair shares of a link, and an M/D/1 queue of ten-flit packets."""

    sharing: float = 1.0  # how much of the others' use of a pipe delays a job's own flits
    queueing: float = 5.0  # flit times that a packet waits at a pipe that others use half of the time
    blocking: float = 0.0  # how much of the others' backlog it waits behind


FITTED = {"min": Coefficients(0.892, 47.1, 1.5), "ugaln": Coefficients(0.12, 22.4, 1.51)}
"""By routing, from conf/calibration.yaml."""


def nearest_fitted(routing: str) -> str:
    """The routing whose coefficients apply: its own if fitted, else `ugaln` if it is adaptive, else `min`."""
    return routing if routing in FITTED else "ugaln" if routing in ("ugalg", "par", "fpar", "q-adaptive") else "min"
