"""What a Slurm job asked for beyond its counts: its array, its kind of GPU, and the partitions that it offered."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.tables.cells import captured_numbers

FIELDS = ("submitline", "reqgres", "allocgres")  # those that only this module reads

_SHORT = {"-p": "--partition", "-G": "--gpus", "-n": "--ntasks"}
_SWITCHES = re.compile(  # the options of sbatch, salloc and srun that take no separate value
    r"-[EhHIkKlOQsuvVWX]+|--(bell|contiguous|exact|exclusive|get-user-env|hold|ignore-pbs|immediate|kill-on-bad-exit|"
    r"label|multi-prog|nice|no-[\w-]+|overcommit|overlap|oversubscribe|parsable|preserve-env|propagate|pty|quiet|"
    r"reboot|requeue|spread-job|test-only|unbuffered|use-min-nodes|verbose|wait|x11)"
)
_TELLING = r"gpu|\s-G|\s(-p|--partition)[=\s]*\S+,"
_GPUS = re.compile(r"(?:(?:gres[:/])?gpu|7696487)(?::([^:]+?))??(?::(\d{1,6}))?", re.IGNORECASE)
_GRES = "gpu|7696487"  # some versions print the plugin's number


class _Asked(NamedTuple):
    gpus: float = 0  # in all
    gpus_per_node: float = 0
    gpu_type: str = ""
    partitions: str = ""


def with_requests(batch: dict[str, Any], text: Callable[[str], pa.Array | None]) -> dict[str, Any]:
    """A batch of sacct's rows with `array`, `gpu_type`, `partitions`, and the `gpus` that TRES does not count.

    `text` gives a field by its name in lower case, or None if the dump lacks it.
    """
    nodes = 1 if batch.get("nodes") is None else np.fmax(batch["nodes"], 1)
    found = {"array": _arrays(batch["job_id"]), "gpus": batch.get("gpus")}
    for field, telling, parse in (
        ("reqtres", "gres/gpu:", _from_tres),
        ("allocgres", _GRES, lambda gres: _Asked(gpus=_gpus(gres)[0])),
        ("reqgres", _GRES, _from_gres),
        ("submitline", _TELLING, _from_line),
    ):
        if (asked := _parsed(text(field), telling, parse)) is None:
            continue
        gpus = asked["gpus"].to_numpy() + asked["gpus_per_node"].to_numpy() * nodes
        found["gpus"] = gpus if found["gpus"] is None else np.where(found["gpus"] > 0, found["gpus"], gpus)
        for name in ("gpu_type", "partitions"):
            own = asked[name].combine_chunks()
            found[name] = pc.if_else(pc.equal(found[name], ""), own, found[name]) if name in found else own
    return batch | {name: column for name, column in found.items() if column is not None}


def _arrays(ids: pa.Array) -> NDArray[np.float64] | None:
    """The number before the `_` of a task's id."""
    if not pc.any(pc.match_substring(ids, "_")).as_py():
        return None
    return captured_numbers(ids, r"^(?P<number>\d{1,15})_")


def _parsed(texts: pa.Array | None, telling: str, parse: Callable[[str], _Asked]) -> pa.Table | None:
    """A row for each text. Only those that match `telling` are parsed, and None says that there are none."""
    if texts is None or not pc.any(tells := pc.match_substring_regex(texts, telling)).as_py():
        return None
    coded = pc.if_else(tells, texts, "").dictionary_encode()
    distinct = [parse(own) for own in coded.dictionary.to_pylist()]
    return pa.table(dict(zip(_Asked._fields, zip(*distinct, strict=True), strict=True))).take(coded.indices)


def _only(kinds: set[str]) -> str:
    return kinds.pop().lower() if len(kinds) == 1 else ""


def _from_tres(tres: str) -> _Asked:
    return _Asked(gpu_type=_only(set(re.findall(r"gres/gpu:([^=,]+)=", tres))))


def _gpus(gres: str) -> tuple[float, str]:
    """The count and the type in a list such as `gpu:a100:2,nvme:1`."""
    items = [match for item in re.sub(r"\([^()]*\)", "", gres).split(",") if (match := _GPUS.fullmatch(item))]
    return float(sum(int(match[2] or 1) for match in items)), _only({match[1] or "" for match in items})


def _from_gres(gres: str) -> _Asked:
    count, kind = _gpus(gres)
    return _Asked(gpus=count, gpu_type=kind)


def _options(line: str) -> dict[str, str]:
    """The options before the script. What follows the script, or `--wrap`, belongs to the user's program."""
    options, words = {}, iter(line.split()[1:])
    for word in words:
        if not word.startswith("-") or word.startswith("--wrap"):
            break
        if not _SWITCHES.fullmatch(word):
            name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
            options[_SHORT.get(name, name)] = value if word != name else next(words, "")
    return options


def _from_line(line: str) -> _Asked:
    options = _options(line)
    listed = options.get("--partition", "")
    asked = _Asked(partitions=listed if "," in listed else "")

    def gpus(option: str) -> tuple[float, str]:
        return _gpus(",".join(f"gpu:{item}" for item in options[option].split(",")))

    def tasks(option: str) -> int:
        return int(options[option]) if re.fullmatch(r"[0-9]{1,6}", options.get(option, "")) else 0

    if "--gpus" in options:
        count, kind = gpus("--gpus")
        return asked._replace(gpus=count, gpu_type=kind)
    if "--gpus-per-task" in options:
        count, kind = gpus("--gpus-per-task")
        per_node = 0 if tasks("--ntasks") else tasks("--ntasks-per-node") or 1
        return asked._replace(gpus=count * tasks("--ntasks"), gpus_per_node=count * per_node, gpu_type=kind)
    count, kind = gpus("--gpus-per-node") if "--gpus-per-node" in options else _gpus(options.get("--gres", ""))
    return asked._replace(gpus_per_node=count, gpu_type=kind)
