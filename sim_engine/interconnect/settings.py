"""The keys of a flit-level run. Times are cycles, and the defaults are those of BookSim's dragonfly example."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from sim_engine.base.documents import BadKeyError, Number, Section, Share, Whole, validate
from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.interconnect.shapes import DRAGONFLIES, GRIDS, SIZES, SUMMARIES, Shape, read_shape

MAX_Q_ENTRIES = 1 << 25
MAX_OUTPUT_FLITS = 1 << 26  # of all channels together


class Routing(NamedTuple):
    summary: str
    kinds: tuple[str, ...]  # the topologies that it fits
    classes: int  # of virtual channels that keep a dragonfly free of deadlock
    keys: tuple[str, ...] = ()  # that not every routing reads
    learns: bool = False


_Q_KEYS = ("q_source_gain", "q_transit_gain", "q_epsilon", "q_alpha", "q_beta", "learning", "cycle_ns")
_UGAL_KEYS = ("detour_factor", "detour_bias")
ROUTINGS = {
    "min": Routing("A minimal path, drawn at random if there are several.", (*DRAGONFLIES, "fattree", *GRIDS), 2),
    "valg": Routing("Valiant: by way of a random group.", DRAGONFLIES, 3),
    "valn": Routing("Valiant: by way of a random router.", DRAGONFLIES, 4),
    "ugalg": Routing("The first router chooses min or valg by its queues.", DRAGONFLIES, 3, _UGAL_KEYS),
    "ugaln": Routing("The first router chooses min or valn by its queues.", DRAGONFLIES, 4, _UGAL_KEYS),
    "par": Routing("As ugaln, and the second router may choose again.", DRAGONFLIES, 5, _UGAL_KEYS),
    "fpar": Routing("Each spine detours if its minimal ports are busy.", ("dragonfly+",), 2, ("fpar_threshold",)),
    "q-adaptive": Routing("Routers learn how long each port takes to each group.", ("dragonfly",), 5, _Q_KEYS, True),
    "d-mod-k": Routing("Up by the digits of the target's number, then down.", ("fattree",), 1),
    "dimension-order": Routing("Axis by axis, the shorter way.", GRIDS, 2),
}
TRAFFIC = {
    "uniform": "To a random node, which may be the sender.",
    "adversarial": "To a random node of the group that is `shift` groups on.",
    "shift": "To the node that is `shift` nodes on.",
    "stencil": "In turn to the six neighbours on a periodic grid of the nodes.",
    "many-to-many": "In turn to the other nodes along that grid's last axis.",
    "random-neighbors": "In turn to 6 to 20 nodes, drawn once for each sender.",
}

_SHIFTED = ("adversarial", "shift")
_SYNONYMS = {
    "minimal": "min",
    "dor": "dimension-order",
    "dimorder": "dimension-order",
    "randomneighbours": "random-neighbors",
}


def _one_of(what: str, names: Iterable[str]) -> AfterValidator:
    known = {name.replace("-", ""): name for name in names}
    spellings = known | {other: name for other, name in _SYNONYMS.items() if name in known.values()}

    def choose(text: str) -> str:
        if name := spellings.get(re.sub("[-_ ]", "", text.lower())):
            return name
        raise InputError(f"there is no {what} {excerpt(text)}. {suggest(text, known.values())}")

    return AfterValidator(choose)


Delay = Annotated[Whole, Field(ge=0, le=100_000)]
Latency = Annotated[Whole, Field(ge=1, le=100_000)]
Bandwidth = Annotated[Number, Field(ge=0.01, le=1)]


class NetworkSettings(Section):
    topology: Annotated[str, AfterValidator(lambda text: str(read_shape(text)))] = "dragonfly:p=4,a=8,h=4"
    """A [topology](../models/network.md#topologies), as `KIND` or `KIND:SIZE=N,...`."""
    routing: Annotated[str, _one_of("routing", ROUTINGS)] = "min"
    """A [routing](../models/network.md#routings) that fits the topology."""
    traffic: Annotated[str, _one_of("traffic", TRAFFIC)] = "uniform"
    """The [pattern](../models/network.md#traffic) by which a node picks its targets."""
    load: Annotated[Number, Field(ge=1e-9, le=1)] = 0.1
    """Flits that a node creates per cycle."""
    shift: Annotated[Whole, Field(ge=1, le=10**9)] = 1
    """The distance from a node to its target: in groups for `adversarial`, in nodes for `shift`."""
    arrivals: Annotated[str, _one_of("kind of arrivals", ("random", "periodic"))] = "random"
    """`random`: a fixed chance of a packet in each cycle. `periodic`: even intervals from a random start."""
    patience: Annotated[Whole, Field(ge=0, le=10**7)] | None = None
    """Cycles in which a packet must reach the head of its node's queue. Otherwise it is dropped, and still counts as
    offered. If absent, packets wait without limit."""

    packet_flits: Annotated[Whole, Field(ge=1, le=4096)] = 10
    """Flits in a packet."""
    buffer_flits: Annotated[Whole, Field(ge=1, le=4096)] = 256
    """Flits in the input buffer of each virtual channel."""
    output_flits: Annotated[Whole, Field(ge=0, le=4096)] = 0
    """Flits of each virtual channel that may cross without a credit, and wait for it at the output."""
    vcs: Annotated[Whole, Field(ge=1, le=16)] | None = None
    """Virtual channels of a link: a multiple of the routing's classes, which share them evenly. If absent, one for
    each class and at least 2."""
    injection_vcs: Annotated[Whole, Field(ge=1, le=16)] | None = None
    """How many of its link's virtual channels a node sends on. If absent, all."""
    speedup: Annotated[Whole, Field(ge=1, le=64)] = 2
    """Flits that a router's input can send, and its output take, in a cycle."""
    router_delay: Delay = 2
    """Cycles that a router adds to a flit's way."""
    credit_delay: Delay = 2
    """Cycles that a credit takes beyond its link's latency."""
    node_latency: Latency = 1
    """Cycles along the link between a node and its router."""
    local_latency: Latency | None = None
    """Cycles along a local link. If absent, 10 in a dragonfly and otherwise 1."""
    global_latency: Latency = 100
    """Cycles along a link between two groups of a dragonfly."""
    local_bandwidth: Bandwidth = 1.0
    """Flits per cycle of a local link. Outside dragonflies, all links between routers are local."""
    global_bandwidth: Bandwidth = 1.0
    """Flits per cycle of a link between two groups of a dragonfly."""

    detour_factor: Annotated[Number, Field(ge=0)] = 2.0
    """UGAL and PAR detour if the minimal port's queue exceeds this times the detour's, plus `detour_bias`."""
    detour_bias: Number = 30.0
    """Flits by which UGAL's and PAR's comparison of queues favours the minimal path."""
    fpar_threshold: Annotated[Number, Field(ge=0, le=100)] = 50.0
    """Under `fpar`, a port counts as not busy while its queue is at most this percentage of one class's buffers."""
    q_source_gain: Share = 0.2
    """The least gain for which the first router takes its best port under
    [Q-adaptive](../models/network.md#q-adaptive)."""
    q_transit_gain: Share = 0.35
    """Under Q-adaptive, the least gain for which a router in a third group takes the local port that it has drawn."""
    q_epsilon: Share = 0.001
    """Under Q-adaptive, the chance that a router explores by taking a random port."""
    q_alpha: Share = 0.2
    """Q-adaptive's learning rate when a neighbour reports a shorter time than the estimate."""
    q_beta: Share = 0.04
    """Q-adaptive's learning rate when a neighbour reports a longer time than the estimate."""
    learning: Annotated[Whole, Field(ge=0, le=10**9)] = 1_000_000
    """The most cycles for which routers that learn are trained before the run. They stop once they have
    [settled](../models/network.md#training-before-the-measurement). With 0 the run begins with untrained tables."""
    cycle_ns: Annotated[Number, Field(ge=1, le=1000)] = 1.0
    """Nanoseconds in a cycle. They set the unit of Q-adaptive's estimates, and convert the times of a mix."""

    warmup: Annotated[Whole, Field(ge=0, le=10**7)] = 3000
    """Cycles before the measurement."""
    cycles: Annotated[Whole, Field(ge=1, le=10**7)] = 10_000
    """Cycles that are measured."""
    slices: Annotated[Whole, Field(ge=1, le=10_000)] = 52
    """Rows of the timeline, which covers the warm-up too."""

    @property
    def shape(self) -> Shape:
        return read_shape(self.topology)

    @property
    def classes(self) -> int:
        """The fewest virtual channels with which no deadlock can form."""
        return 1 if self.shape.kind in ("fattree", "mesh") else ROUTINGS[self.routing].classes

    @property
    def learns(self) -> bool:
        return ROUTINGS[self.routing].learns

    @property
    def channels(self) -> int:
        """Virtual channels of each link."""
        return self.vcs or max(2, self.classes)

    @property
    def local_cycles(self) -> int:
        """The latency of a local link."""
        return self.local_latency or (10 if self.shape.kind in DRAGONFLIES else 1)

    @property
    def unused(self) -> list[str]:
        """Keys that were changed, and that this topology, routing and traffic do not read."""
        keys = {key for routing in ROUTINGS.values() for key in routing.keys} - set(ROUTINGS[self.routing].keys)
        keys |= set() if self.traffic in _SHIFTED else {"shift"}
        keys |= set() if self.shape.kind in DRAGONFLIES else {"global_latency", "global_bandwidth"}
        return sorted(key for key in keys if getattr(self, key) != NetworkSettings.model_fields[key].default)

    @model_validator(mode="after")
    def _fit(self) -> Self:
        shape, routing = self.shape, self.routing
        groups = shape.sizes.get("g", 0)
        if shape.kind not in ROUTINGS[routing].kinds:
            fitting = ", ".join(name for name, item in ROUTINGS.items() if shape.kind in item.kinds)
            raise BadKeyError(("routing",), f"{routing} does not fit a {shape.kind}. Choose from: {fitting}.")
        if groups == 2 and routing != "min":
            raise BadKeyError(("routing",), f"{routing} needs a third group to detour through. Raise g, or use min.")
        if routing == "q-adaptive":
            a, h = shape.sizes["a"], shape.sizes["h"]
            if groups != a * h + 1:
                raise BadKeyError(("routing",), f"{routing} needs one link between two groups. Set g={a * h + 1}.")
            if shape.nodes * (groups - 1) * (a - 1 + h) > MAX_Q_ENTRIES:
                raise BadKeyError(("routing",), f"its tables exceed {MAX_Q_ENTRIES:,} entries. Use a smaller network.")
        if self.vcs and self.vcs % self.classes:
            problem = f"it is {self.vcs}, but {routing} on a {shape.kind} needs a multiple of {self.classes}"
            raise BadKeyError(("vcs",), f"{problem} to be free of deadlock.")
        if self.injection_vcs and self.injection_vcs > self.channels:
            problem = f"it is {self.injection_vcs}, but a link has {self.channels} virtual channels"
            raise BadKeyError(("injection_vcs",), f"{problem}. Lower it, or raise vcs.")
        if self.output_flits > (most := MAX_OUTPUT_FLITS // (shape.most_links * self.channels)):
            raise BadKeyError(("output_flits",), f"it is {self.output_flits}, and this network has room for {most}.")
        if self.traffic == "adversarial" and not groups:
            raise BadKeyError(("traffic",), f"adversarial needs groups, and a {shape.kind} has none. Try shift.")
        around = {"adversarial": groups, "shift": shape.nodes}.get(self.traffic)
        if around and self.shift % around == 0:
            raise BadKeyError(("shift",), f"{self.shift} leads back to the sender. Choose from 1 to {around - 1}.")
        return self


def read_network(keys: NetworkSettings | Mapping[str, Any] | None = None) -> NetworkSettings:
    return keys if isinstance(keys, NetworkSettings) else validate(NetworkSettings, keys or {})


def described_network() -> dict[str, dict[str, Any]]:
    """The topologies, routings and patterns of traffic, as `schedlab list` shows them."""

    def entry(summary: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
        parameters = {key: {"type": type(value).__name__, "default": value} for key, value in defaults.items()}
        return {"summary": summary, "parameters": parameters}

    defaults = NetworkSettings().model_dump()
    return {
        "topology": {
            name: entry(SUMMARIES[name], {key: size for key, size in sizes.items() if size})
            for name, sizes in SIZES.items()
        },
        "routing": {
            name: entry(item.summary, {key: defaults[key] for key in item.keys}) | {"topologies": item.kinds}
            for name, item in ROUTINGS.items()
        },
        "traffic": {
            name: entry(summary, {"shift": defaults["shift"]} if name in _SHIFTED else {})
            for name, summary in TRAFFIC.items()
        },
    }
