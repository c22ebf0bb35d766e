"""From the values of Slurm's `--dependency` to the rows that each job waits for."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.logs.attempts import codes_of
from sim_engine.logs.formats.slurm_ids import task_ids, task_ranges
from sim_engine.tables.cells import flags, matches, whole_numbers
from sim_engine.workloads.arrays import groups

KINDS = ("afterany", "afterok", "afternotok", "aftercorr")
ANY, OK, NOT_OK, CORRESPONDING = range(len(KINDS))

_ID = r"\d{1,10}(_(\d{1,9}|\*))?"
_MOST_LISTED = 100  # tasks in a list such as 12_[1-5]. A longer one would cost tasks times tasks in an array.

_Rows = NDArray[np.int64]
_Bools = NDArray[np.bool_]


class Jobs(NamedTuple):
    """What tells the rows of a log apart. They are in the order of submission, and -1 stands for none."""

    ids: pa.Array  # as text
    raw_ids: _Rows
    arrays: _Rows
    clusters: _Rows
    users: _Rows
    names: pa.ChunkedArray | None
    started: _Bools


class Edges(NamedTuple):
    """Each job `after` waits for the row `before`, or for the `whole` array to which that row belongs."""

    after: _Rows
    before: _Rows
    whole: _Bools
    kind: _Rows

    def only(self, which: _Bools | _Rows) -> "Edges":
        return Edges._make(column[which] for column in self)


def edges_from(texts: pa.Array, rows: _Rows, jobs: Jobs) -> tuple[Edges, _Rows]:
    """The edges in the `texts` of these `rows`, ordered by `after`, and the rows whose rule they leave open."""
    texts = _with_lists_spelt_out(pc.ascii_lower(texts))
    lists = pc.split_pattern(pc.if_else(pc.match_substring(texts, "?"), "?", texts), ",")
    clauses, owner = lists.flatten(), rows[lists.value_parent_indices().to_numpy()]
    clauses = pc.replace_substring_regex(clauses, f"^{_ID}$", r"afterany:\0")
    names_jobs = matches(clauses, f"^({'|'.join(KINDS)})(:{_ID})+$")
    is_singleton = flags(pc.equal(clauses, "singleton"))
    named, lacking = _named(clauses.filter(names_jobs), owner[names_jobs], jobs)
    namesakes = _singletons(np.unique(owner[is_singleton]), jobs)
    alone = np.setdiff1d(owner[is_singleton], namesakes.after)  # what they waited for is older than the log
    edges = Edges._make(np.concatenate(pair) for pair in zip(named, namesakes, strict=True))
    unknown = np.concatenate([owner[~names_jobs & ~is_singleton], lacking, alone])
    return edges.only(np.argsort(edges.after, kind="stable")), unknown


def _with_lists_spelt_out(texts: pa.Array) -> pa.Array:
    def spelt(match: re.Match[str]) -> str:
        ranges = task_ranges(match[0])
        is_short = all(ranges) and sum(map(len, ranges)) <= _MOST_LISTED
        return ":".join(task_ids(match[0], _MOST_LISTED)) if is_short else "unknown"

    has_list = pc.match_substring(texts, "_[")
    coded = texts.filter(has_list).dictionary_encode()
    new = [re.sub(r"\b\d{1,10}_\[[^\[\]]*\]", spelt, text) for text in coded.dictionary.to_pylist()]
    return pc.replace_with_mask(texts, has_list, pa.array(new, pa.string()).take(coded.indices))


def _named(clauses: pa.Array, owner: _Rows, jobs: Jobs) -> tuple[Edges, _Rows]:
    """The edges of clauses such as `afterok:12:13_2`, and the rows that name a job which no earlier row is."""
    lists = pc.split_pattern(pc.replace_substring(clauses, "_*", ""), ":")
    words, clause, heads = lists.flatten(), lists.value_parent_indices().to_numpy(), lists.offsets.to_numpy()[:-1]
    at = np.delete(np.arange(len(words)), heads)
    kind = pc.index_in(words.take(heads), pa.array(KINDS)).to_numpy().astype(np.int64)[clause[at]]
    names, after = words.take(at), owner[clause[at]]
    by_task = (kind == CORRESPONDING) & (jobs.arrays[after] >= 0)
    if by_task.any():
        array = pc.replace_substring_regex(names.filter(by_task), "_.*", "")
        task = pc.replace_substring_regex(jobs.ids.take(after[by_task]), "^[^_]*", "")
        names = pc.replace_with_mask(names, pa.array(by_task), pc.binary_join_element_wise(array, task, ""))

    number = np.nan_to_num(whole_numbers(names), nan=-2).astype(np.int64)
    of_array = _latest(pa.array(jobs.arrays), pa.array(number), after, jobs.clusters)
    of_raw_id = _latest(pa.array(jobs.raw_ids), pa.array(number), after, jobs.clusters)
    before = np.maximum.reduce([of_array, of_raw_id, _latest(jobs.ids, names, after, jobs.clusters)])
    edges = Edges(after, before, before == of_array, np.where(kind == CORRESPONDING, OK, kind))
    is_own = edges.whole & (jobs.arrays[after] == number)
    return edges.only((before >= 0) & ~is_own), after[(before < 0) | is_own]


def _latest(values: pa.Array, wanted: pa.Array, after: _Rows, clusters: _Rows) -> _Rows:
    """For each wanted value, the last row before `after` that has it and is of the same cluster. Otherwise -1."""
    coded, count = wanted.dictionary_encode(), len(values)
    code = np.asarray(pc.index_in(values, coded.dictionary).fill_null(-1))
    if not len(rows := np.flatnonzero(code >= 0)):
        return np.full(len(after), -1)
    group = groups(np.concatenate([code[rows], coded.indices.to_numpy()]), clusters[np.concatenate([rows, after])])
    keys, own = np.sort(group[: len(rows)] * count + rows), group[len(rows) :]
    place = np.searchsorted(keys, own * count + after) - 1
    return np.where((place >= 0) & (keys[place] // count == own), keys[place] % count, -1)


def _singletons(rows: _Rows, jobs: Jobs) -> Edges:
    """A singleton waits for all earlier jobs of its user and name.

    The last singleton that started has waited for those before it, so that one stands for them all. That keeps the
    edges few. Only a singleton that never started may miss some jobs, those before another such singleton.
    """
    after = before = np.zeros(0, np.int64)
    if len(rows) and jobs.names is not None:
        wanted = jobs.names.take(rows).unique()
        alike = np.flatnonzero(pc.is_in(jobs.names, wanted.filter(pc.not_equal(wanted, ""))))
        group = groups(codes_of(jobs.names.take(alike)), jobs.users[alike], jobs.clusters[alike])
        order = np.argsort(group, kind="stable")
        alike, group, places = alike[order], np.append(group[order], -1), np.arange(len(alike))
        is_singleton = np.isin(alike, rows)
        singletons = np.append(places[is_singleton], len(alike))
        links = places[is_singleton & jobs.started[alike]]
        last_link = np.append(links, len(alike))[np.searchsorted(links, singletons[:-1]) - 1]
        # The other rows also count for the next link, because a singleton between may be cancelled early.
        next_singleton = singletons[np.searchsorted(singletons, places, "right")]
        next_link = np.append(links, len(alike))[np.searchsorted(links, places, "right")]
        after = np.concatenate([singletons[:-1], next_singleton, next_link])
        before = np.concatenate([last_link, places, places])
        counts = (group[after] == group[before]) & (before < after)
        after, before = alike[after[counts]], alike[before[counts]]
    return Edges(after, before, np.zeros(len(after), bool), np.full(len(after), ANY))
