"""What a Slurm job asked for beyond its counts: partitions, features, GRES, licences, and how it may be spread.

Most users give their options in `#SBATCH` lines, which SubmitLine does not show. An option that is absent there
therefore proves little.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.logs.formats.slurm_amounts import TYPED, gres_list, requested_licenses, tres_item
from sim_engine.logs.formats.submit_lines import SubmitLines
from sim_engine.machine.resources import GRES, LICENSE
from sim_engine.tables.cells import MAX_RESOURCES, flags, matches

FIELDS = ("submitline", "reqgres", "allocgres")  # those that only this module reads

_DEFAULT_NICE = 100  # of --nice without a value
_MOST_THREADS = 2  # a job that got more CPUs than this for each that it asked for was given whole nodes

_Floats = NDArray[np.float64]
_Amounts = dict[str, _Floats]
_Text = Callable[[str], pa.Array | None]


def with_requests(batch: dict[str, Any], text: _Text, lines: SubmitLines | None) -> dict[str, Any]:
    """A batch of sacct's rows with the columns that its fields and its submit lines add to the TRES.

    `text` gives a field by its name in lower case, or None if the dump lacks it.
    """
    found = {name: column for name, column in batch.items() if column is not None}
    nodes = np.fmax(found.get("nodes", np.ones(len(found["job_id"]))), 1)
    asked = _requested_tres(found, text, nodes)
    for name in [name for name in found if name.startswith(GRES)]:  # an exclusive job gets all that its nodes have
        is_unasked = asked["parsed"] & (asked.get(name, 0) + asked.get(TYPED + name, 0) == 0)
        found[name] = np.where(is_unasked, 0, found[name])
    if (tres := text("reqtres")) is not None and (typed := matches(tres, "gres/gpu:")).any():
        found["gpu_type"] = _type_in_tres(pc.if_else(typed, tres, ""))
    for field in ("allocgres", "reqgres"):
        if (gres := text(field)) is not None:
            amounts, kind = _each(gres, gres_list)
            _add(found, amounts, kind if field == "reqgres" else None)
    if (features := text("constraints")) is not None:
        found["constraint"] = pc.if_else(pc.equal(features, "(null)"), "", features)
    if lines:
        _add_options(found, lines, nodes)
    if "constraint" in found:  # part of a constraint would admit the wrong nodes
        found["constraint"] = pc.if_else(pc.ends_with(found["constraint"], "+"), "", found["constraint"])
    return found | _spread(found, asked, text, lines, nodes)


def _each(texts: pa.Array, parse: Callable[[str], tuple[Mapping[str, float], str]]) -> tuple[_Amounts, pa.Array]:
    """Parse each distinct text into amounts and a type of GPU. An amount that a text lacks is 0."""
    coded = texts.dictionary_encode()
    parsed, places = [parse(own) for own in coded.dictionary.to_pylist()], coded.indices.to_numpy()
    names = list(dict.fromkeys(name for amounts, _ in parsed for name in amounts))[: 2 * MAX_RESOURCES]
    columns = {name: np.array([amounts.get(name, 0) for amounts, _ in parsed], float)[places] for name in names}
    return columns, pa.array([kind for _, kind in parsed], pa.string()).take(places)


def _add(found: dict[str, Any], amounts: _Amounts, kind: pa.Array | None = None) -> None:
    """Fill in what the better sources have left open."""
    spelt = {name.lower(): name for name in found if name.startswith(LICENSE)}
    for name, values in amounts.items():
        name = spelt.setdefault(name.lower(), name)
        found[name] = np.where(found[name] > 0, found[name], values) if name in found else values
    if kind is not None:
        _add_text(found, "gpu_type", kind)


def _add_text(found: dict[str, Any], name: str, texts: pa.Array) -> None:
    found[name] = pc.if_else(pc.equal(found[name], ""), texts, found[name]) if name in found else texts


def _type_in_tres(tres: pa.Array) -> pa.Array:
    kind = pc.struct_field(pc.extract_regex(tres, "gres/gpu:(?P<kind>[^=,]+)="), "kind")
    return pc.if_else(pc.equal(pc.count_substring(tres, "gres/gpu:"), 1), pc.utf8_lower(kind).fill_null(""), "")


def _tres_or_nothing(item: str) -> tuple[dict[str, float], str]:
    with suppress(ValueError, OverflowError):
        return {"parsed": 1, **tres_item(item)}, ""
    return {}, ""


def _requested_tres(found: Mapping[str, Any], text: _Text, nodes: _Floats) -> dict[str, Any]:
    """The amounts in ReqTRES, and whether a row is `parsed`. That is done only where they can add to the allocation."""
    asked, given, sums = text("reqtres"), text("alloctres"), {"parsed": np.zeros(len(nodes))}
    rows = np.logical_or.reduce([nodes > 1, *(found[name] > 0 for name in found if name.startswith(GRES))])
    if asked is not None and given is not None:
        rows &= flags(pc.not_equal(asked, given))
    if asked is not None and rows.any():
        coded = pc.if_else(rows, asked, "").dictionary_encode()
        items = pc.split_pattern(coded.dictionary, ",")
        for name, amounts in _each(items.flatten(), _tres_or_nothing)[0].items():
            sums[name] = np.add.reduceat(amounts, items.offsets.to_numpy()[:-1])[coded.indices.to_numpy()]
    return sums | {"parsed": (sums["parsed"] > 0) & (sums.get("cut", 0) == 0)}


def _add_options(found: dict[str, Any], lines: SubmitLines, nodes: _Floats) -> None:
    def gpus(value: str) -> tuple[dict[str, float], str]:
        return gres_list(",".join(f"gpu:{item}" for item in value.split(",") if item))

    def tres(value: str) -> tuple[dict[str, float], str]:
        return gres_list(",".join(item for item in value.split(",") if item.startswith("gres")))

    tasks = lines.number("ntasks")
    tasks = np.where(tasks > 0, tasks, np.fmax(lines.number("ntasks-per-node"), 1) * nodes)
    for option, parse, copies in (
        ("gpus", gpus, 1),
        ("gpus-per-task", gpus, tasks),
        ("tres-per-task", tres, tasks),
        ("gpus-per-node", gpus, nodes),
        ("gres", gres_list, nodes),
        ("licenses", lambda value: (requested_licenses(value), ""), 1),
    ):
        if option in lines.names:
            amounts, kind = _each(lines.text(option), parse)
            _add(found, {name: values * copies for name, values in amounts.items()}, kind)
    if "partition" in lines.names:
        listed = lines.text("partition")
        found["partitions"] = pc.if_else(pc.match_substring(listed, ","), listed, "")
    if "prefer" in lines.names and "constraint" in found:  # Slurm records a preference that it met as the constraint
        found["constraint"] = pc.if_else(pc.equal(found["constraint"], lines.text("prefer")), "", found["constraint"])
    if "constraint" in lines.names:
        _add_text(found, "constraint", lines.text("constraint"))
    if "exclusive" in lines.names:
        found["exclusive"] = lines.has("exclusive") & ~matches(lines.text("exclusive"), "(?i)^(user|mcs|no)")
    if "nice" in lines.names:
        is_bare = lines.has("nice") & flags(pc.equal(lines.text("nice"), ""))
        found["nice"] = np.where(is_bare, _DEFAULT_NICE, lines.number("nice", r"^\+?(?P<number>-?\d{1,10})$"))


def _spread(
    found: Mapping[str, Any], asked: _Amounts, text: _Text, lines: SubmitLines | None, nodes: _Floats
) -> dict[str, Any]:
    """The columns `task_cores` and `any_nodes`."""
    if "nodes" not in found:
        return {}
    size = np.nan_to_num(found["size"])
    wanted_nodes = np.where(asked.get("nodes", 0) > 0, asked.get("nodes", 0), nodes)
    wanted_cpus = np.where(asked.get("size", 0) > 0, asked.get("size", 0), size)
    whole_nodes = found.get("exclusive", False) | (size > _MOST_THREADS * wanted_cpus)
    cores, is_free = np.floor(size / nodes), nodes > wanted_nodes
    is_uneven = cores * nodes < size
    cores, by_tasks = np.where(is_uneven, 1, cores), np.zeros(len(size), bool)
    if lines:
        tasks, each, per_node = lines.number("ntasks"), lines.number("cpus-per-task"), lines.has("ntasks-per-node")
        whole_nodes |= size > _MOST_THREADS * tasks * each
        by_tasks = (tasks > 1) & ~per_node
        cores = np.where(by_tasks, np.where(size % np.fmax(tasks, 1) > 0, 1, size // np.fmax(tasks, 1)), cores)
        cores = np.where((each > 0) & (size % np.fmax(each, 1) == 0) & (by_tasks | (cores == 1)), each, cores)
        is_range = lines.number("nodes", r"^(?P<number>\d{1,9})-") < lines.number("nodes", r"-(?P<number>\d{1,9})$")
        has_count = lines.has("nodes") | ((wanted_nodes > 1) & (text("reqtres") is not None))  # as from a script's -N
        is_free |= is_range | (by_tasks & ~has_count)
        is_free &= ~per_node & ~lines.has("mem")
    if is_free.any():
        is_free &= ~whole_nodes & ~_asks_per_node(found, asked, text, wanted_cpus)
    varies = (is_uneven | is_free | (by_tasks & (nodes > 1))) & ~whole_nodes & (size > 0)
    columns = {"task_cores": np.where(varies, cores, 0), "any_nodes": is_free & varies}
    return {name: column for name, column in columns.items() if column.any()}


def _asks_per_node(found: Mapping[str, Any], asked: _Amounts, text: _Text, wanted_cpus: _Floats) -> NDArray[np.bool_]:
    """Whether a job's demands would change with its number of nodes."""
    signs = [found[name] > 0 for name in found if name == "gpus" or name.startswith(GRES)]
    if "memory" in found and "memory" in asked:  # it has grown with the nodes, and not with the CPUs
        same_per_cpu = np.isclose(found["memory"] * wanted_cpus, asked["memory"] * found["size"], rtol=0.01)
        signs.append((asked["memory"] > 0) & ~same_per_cpu)
    if (memory := text("reqmem")) is not None:
        signs.append(flags(pc.ends_with(memory, "n")))
    return np.logical_or.reduce([np.zeros(len(wanted_cpus), bool), *signs])
