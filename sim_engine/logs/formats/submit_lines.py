"""The options in sacct's field SubmitLine, which joins the words of sbatch, salloc or srun with spaces and no quotes.

A year's lines nearly all differ, so they are taken apart in bulk. Python sees only the distinct names of options.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.tables.cells import captured_numbers, flags

_UNMODELLED = (
    "nodelist nodefile exclude contiguous switches deadline time-min prefer oversubscribe overcommit spread-job "
    "use-min-nodes core-spec thread-spec mincpus tmp sockets-per-node cores-per-socket threads-per-core "
    "extra-node-info gpus-per-socket gres-flags priority reboot delay-boot bb bbf batch extra network segment mcs-label"
)
UNMODELLED = _UNMODELLED.split()
"""The options that decide when or where a job starts, and that no replay models."""

_MODELLED = (
    "array begin constraint cpus-per-task dependency exclusive gpus gpus-per-node gpus-per-task gres hold job-name "
    "licenses mem nice nodes ntasks ntasks-per-node partition tres-per-task"
)
_SWITCHES = (  # they take no value, or only one that is attached
    "bcast bell compress consolidate-segments contiguous debugger-test disable-status exact exclusive external "
    "external-launcher get-user-env help hold ignore-pbs immediate interactive kill-command kill-on-bad-exit label "
    "multi-prog nice no-allocate no-bell no-kill no-requeue no-shell oom-kill-step overcommit overlap oversubscribe "
    "parsable preserve-env propagate pty quiet quit-on-interrupt reboot requeue resv-ports send-libs spread-job "
    "spread-segments stepmgr test-only unbuffered usage use-min-nodes verbose version wait wait-for-children whole x11"
)
_NAMES = list(dict.fromkeys([*f"{_MODELLED} {_UNMODELLED} {_SWITCHES} time tasks-per-node wrap".split(), ""]))
_IS_SWITCH = np.isin(_NAMES, _SWITCHES.split())
_SHORT = (
    "a=array b=begin B=extra-node-info c=cpus-per-task C=constraint d=dependency F=nodefile G=gpus H=hold "
    "J=job-name L=licenses n=ntasks N=nodes O=overcommit p=partition s=oversubscribe S=core-spec w=nodelist W=wait "
    "x=exclude I=immediate k=no-kill K=kill-command E=preserve-env h=help l=label Q=quiet u=unbuffered v=verbose "
    "V=version X=disable-status Z=no-allocate"
)
_LETTERS = dict(pair.split("=") for pair in _SHORT.split())
_JOINED = r"(\s-[EhHlOQsuvVWXZ])([A-Za-z])"  # as in -Hn4
_MOST_JOINED = 6
_MOST_WORDS = 200  # the rest of a line is taken for the arguments of its script


@lru_cache(1 << 12)
def _option(spelt: str) -> int:
    """The place in `_NAMES` of an option such as `-d`, `--dependency` or `--dep`. Slurm refuses an ambiguous one."""
    name = spelt[2:] if spelt.startswith("--") else _LETTERS.get(spelt[1:], "")
    if name not in _NAMES:
        name = next((known for known in _NAMES if known.startswith(name)), "")
    return _NAMES.index("ntasks-per-node" if name == "tasks-per-node" else name)


class SubmitLines:
    """The options before each line's script or `--wrap`. What follows those belongs to the user's program.

    Example:
        >>> lines = SubmitLines(pa.array(["sbatch -Hn4 --part gpu job.sh -n 9", "srun --exclusive hostname"]))
        >>> lines.text("partition").to_pylist(), lines.number("ntasks").tolist(), lines.has("hold").tolist()
        (['gpu', ''], [4.0, nan], [True, False])
    """

    def __init__(self, lines: pa.Array) -> None:
        coded = pc.list_element(pc.split_pattern(lines, " --wrap", max_splits=1), 0).dictionary_encode()
        distinct, self._places = coded.dictionary, coded.indices.to_numpy()
        for _ in range(_MOST_JOINED):
            if not pc.any(pc.match_substring_regex(distinct, _JOINED)).as_py():
                break
            distinct = pc.replace_substring_regex(distinct, _JOINED, r"\1 -\2")
        self._count = len(distinct)
        self._line, self._option, values = _options(distinct)
        self._values = pa.concat_arrays([values, pa.array([""])])
        self.names = {_NAMES[option] for option in np.flatnonzero(np.bincount(self._option))}  # those that occur

    def _found(self, name: str) -> NDArray[np.int64]:
        """Per line, the place in `_values` of its last use of an option, or else that of the empty text at the end."""
        found, uses = np.full(self._count, len(self._line)), np.flatnonzero(self._option == _NAMES.index(name))
        found[self._line[uses]] = uses
        return found

    def has(self, name: str) -> NDArray[np.bool_]:
        return (self._found(name) < len(self._line))[self._places]

    def text(self, name: str) -> pa.Array:
        return self._values.take(self._found(name)[self._places])

    def number(self, name: str, pattern: str = r"^(?P<number>\d{1,9})$") -> NDArray[np.float64]:
        """What the pattern captures in an option's value, or NaN where a line lacks that."""
        if name not in self.names:
            return np.full(len(self._places), np.nan)
        coded = self._values.take(self._found(name)).dictionary_encode()
        return captured_numbers(coded.dictionary, pattern)[coded.indices.to_numpy()][self._places]


def _options(lines: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64], pa.Array]:
    """Each use of an option: its line, its place in `_NAMES`, and its value.

    A word that begins with a dash is never taken for a value, because an empty value leaves no trace in a line.
    """
    split = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines), max_splits=_MOST_WORDS)
    words, line = split.flatten(), split.value_parent_indices().to_numpy()
    begins = split.offsets.to_numpy()[:-1]
    is_option = flags(pc.starts_with(words, "-")).copy()
    is_option[begins] = False
    at = np.flatnonzero(is_option)
    coded = words.take(at).dictionary_encode()
    spelt, attached, is_alone = _taken_apart(coded.dictionary)
    names, word = spelt.dictionary_encode(), coded.indices.to_numpy()
    option = np.array([_option(name) for name in names.dictionary.to_pylist()], np.int64)[names.indices.to_numpy()]

    following = np.minimum(at + 1, len(words) - 1)
    takes_next = (is_alone & ~_IS_SWITCH[option])[word]
    if len(waits := np.flatnonzero((is_alone & (option == _NAMES.index("wait")))[word])):  # only srun's has a value
        takes_next[waits] = flags(pc.ascii_is_decimal(words.take(following[waits])))
    takes_next &= (line[following] == line[at]) & ~is_option[following]

    ends = ~is_option  # the options of a line end at the first word that is none, and no option's value
    ends[begins] = ends[following[takes_next]] = False
    ends[at] = ((option == _NAMES.index("wrap")) | flags(pc.is_in(spelt, pa.array(["-", "--"]))))[word]
    passed = np.cumsum(ends)
    counts = passed[at] == passed[begins][line[at]]
    counts &= option[word] != _NAMES.index("")
    value = np.where(takes_next, len(attached) + following, word)[counts]
    return line[at][counts], option[word][counts], pa.concat_arrays([attached, words]).take(value)


def _taken_apart(words: pa.Array) -> tuple[pa.Array, pa.Array, NDArray[np.bool_]]:
    """Of words such as `-n4` and `--nodes=2`: the option, the value, and whether the word is the option alone."""
    is_long = pc.starts_with(words, "--")
    halves = pc.split_pattern(words, "=", max_splits=1)
    pieces, offsets = halves.flatten(), halves.offsets.to_numpy()
    spelt = pc.if_else(is_long, pieces.take(offsets[:-1]), pc.utf8_slice_codeunits(words, 0, 2))
    value = pc.if_else(is_long, pieces.take(offsets[1:] - 1), pc.utf8_slice_codeunits(words, 2, 1 << 30))
    is_alone = pc.equal(spelt, words)
    return spelt, pc.if_else(is_alone, "", value), flags(is_alone)


def own_parts(lines: pa.Array, ids: pa.Array) -> pa.Array:
    """The lines, where a later part of a heterogeneous job, such as `12+1`, has only its own options."""
    if not pc.any(pc.match_substring(ids, "+")).as_py():
        return lines
    is_later = pc.match_substring_regex(ids, r"^\d+\+[1-9]\d{0,3}$")
    own = []
    for line, name in zip(lines.filter(is_later).to_pylist(), ids.filter(is_later).to_pylist(), strict=True):
        parts, place = line.partition(" --wrap")[0].split(" : "), int(name.partition("+")[2])
        own.append(f"sbatch {parts[place]}" if place < len(parts) else "")
    return pc.replace_with_mask(lines, is_later, pa.array(own, pa.string()))
