"""A topology's name and sizes, as in `dragonfly:p=4,a=8,h=4`, checked without building it."""

import math
import re
from dataclasses import dataclass

from sim_engine.base.errors import InputError, excerpt, suggest

MAX_LINKS = 500_000  # one way, those of nodes included
MAX_ROUTES = 4_000_000  # of a dragonfly: routers * (groups + routers in a group)

_TWO_D = {"p": 4, "rows": 6, "columns": 16, "column_links": 3, "h": 4}
SIZES: dict[str, dict[str, int]] = {  # with their defaults; 0 follows from the others
    "dragonfly": {"p": 4, "a": 8, "h": 4, "g": 0},
    "dragonfly2d": _TWO_D | {"g": 9},
    "theta": _TWO_D | {"g": 12},
    "dragonfly+": {"p": 18, "leaves": 18, "spines": 18, "h": 18, "g": 10},
    "fattree": {"k": 4, "n": 3},
    "torus": {"k": 8, "n": 2, "p": 1},
    "mesh": {"k": 8, "n": 2, "p": 1},
}
SUMMARIES = {
    "dragonfly": "g groups, by default a * h + 1, of a routers that are all joined.",
    "dragonfly2d": "Groups of routers that are joined along rows and columns.",
    "theta": "A dragonfly2d with the twelve groups of Theta.",
    "dragonfly+": "Groups of leaves, which have the nodes, and spines, which have the global links.",
    "fattree": "A k-ary n-tree.",
    "torus": "n axes of k routers, or any sides, as in shape=4x4x2.",
    "mesh": "A torus without the links that wrap around.",
}
DRAGONFLIES = ("dragonfly", "dragonfly2d", "dragonfly+")
GRIDS = ("torus", "mesh")


@dataclass(frozen=True)
class Shape:
    kind: str
    sizes: dict[str, int]
    sides: tuple[int, ...] = ()  # of a torus or mesh

    def __str__(self) -> str:
        sides = [f"shape={'x'.join(map(str, self.sides))}"] if self.sides else []
        return f"{self.kind}:{','.join([*sides, *(f'{key}={value}' for key, value in self.sizes.items())])}"

    @property
    def group_routers(self) -> int:
        """Routers in one group of a dragonfly."""
        return self.gateways + self.sizes.get("leaves", 0)

    @property
    def gateways(self) -> int:
        """The number of a group's routers that have global ports."""
        sizes = self.sizes
        return sizes.get("a") or sizes.get("spines") or sizes["rows"] * sizes["columns"]

    @property
    def pair_links(self) -> int:
        """Links from one group to another."""
        return self.gateways * self.sizes["h"] // (self.sizes["g"] - 1)

    @property
    def nodes(self) -> int:
        if self.kind == "fattree":
            return self.sizes["k"] ** self.sizes["n"]
        if self.kind in GRIDS:
            return math.prod(self.sides) * self.sizes["p"]
        return self.sizes.get("leaves", self.gateways) * self.sizes["g"] * self.sizes["p"]

    @property
    def most_links(self) -> int:
        sizes = self.sizes
        if self.kind == "fattree":
            return 2 * sizes["n"] * self.nodes
        if self.kind in GRIDS:
            return 2 * self.nodes + 2 * len(self.sides) * math.prod(self.sides)
        if self.kind == "dragonfly2d":
            local = sizes["columns"] - 1 + (sizes["rows"] - 1) * sizes["column_links"]
        else:
            local = 2 * sizes["leaves"] if self.kind == "dragonfly+" else sizes["a"] - 1
        return 2 * self.nodes + sizes["g"] * self.gateways * (local + sizes["h"])


def read_shape(text: str) -> Shape:
    name, _, listed = text.lower().replace(" ", "").partition(":")
    kind = re.sub("[-_]", "", name).replace("plus", "+")
    if kind not in SIZES:
        raise InputError(f"there is no topology {excerpt(name)}. {suggest(name, SIZES)}")
    known = [*SIZES[kind], "shape"] if kind in GRIDS else list(SIZES[kind])
    given: dict[str, list[int]] = {}
    for item in filter(None, listed.split(",")):
        key, _, value = item.partition("=")
        if key not in known:
            raise InputError(f"{kind} has no size {excerpt(key)}. It takes {', '.join(known)}, each as KEY=NUMBER.")
        if key in given:
            raise InputError(f"{key} appears twice in {excerpt(text)}. Keep one.")
        parts = value.split("x") if key == "shape" else [value]
        if not all(re.fullmatch("[0-9]{1,6}", part) and int(part) for part in parts):
            wanted = "sides such as 4x4x2" if key == "shape" else "a whole number from 1 to 999999"
            raise InputError(f"{key} is {excerpt(value)}, and must be {wanted}.")
        given[key] = [int(part) for part in parts]
    if "shape" in given and given.keys() & {"k", "n"}:
        raise InputError(f"{excerpt(text)} gives its sides twice. Keep shape, or k and n.")
    sizes = {key: given.get(key, [default])[0] for key, default in SIZES[kind].items()}
    if max(sizes.get("n", 0), len(given.get("shape", ()))) > 20:
        raise InputError(f"{excerpt(text)} has more than 20 dimensions or levels. Choose a smaller one.")
    if kind == "dragonfly":
        sizes["g"] = sizes["g"] or sizes["a"] * sizes["h"] + 1
    if kind in GRIDS:
        shape = Shape(kind, {"p": sizes["p"]}, tuple(given.get("shape", [sizes["k"]] * sizes["n"])))
    else:
        shape = Shape("dragonfly2d" if kind == "theta" else kind, sizes)
    _check(shape)
    return shape


def _check(shape: Shape) -> None:
    sizes = shape.sizes
    if min(shape.sides or [sizes.get("k") or sizes["g"]]) < 2:
        what = "every side" if shape.sides else "k" if "k" in sizes else "g"
        raise InputError(f"in {shape}, {what} must be at least 2.")
    if shape.most_links > MAX_LINKS:
        raise InputError(f"{shape} has more than {MAX_LINKS:,} links. Choose a smaller one.")
    if shape.kind not in DRAGONFLIES:
        return
    if shape.group_routers * sizes["g"] * (shape.group_routers + sizes["g"]) > MAX_ROUTES:
        raise InputError(f"{shape} needs more than {MAX_ROUTES:,} routing entries. Choose a smaller one.")
    if shape.kind == "dragonfly+" and sizes["h"] % (sizes["g"] - 1):
        raise InputError(f"in {shape} every spine must reach every group. Make h a multiple of g - 1.")
    if not shape.pair_links:
        raise InputError(f"{shape} has too few global links to join all groups. Raise h, or lower g.")
