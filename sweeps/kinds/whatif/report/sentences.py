"""The answer in words that can be forwarded."""

import math
from collections.abc import Sequence

from sim_engine.base.units import MINUTE
from sweeps.kinds.whatif.report.comparison import Comparison, Verdict
from sweeps.kinds.whatif.report.groups import Fate, Group, most_affected
from sweeps.questions.words import comparable_words, duration_words, listed, range_words, share_words
from sweeps.report.table import printable

_MOST_IN_FULL = 3  # with more scenarios, the opening gives only the best one its own sentences
_MOST_NAMED = 6
_ARRAYS_DIFFER = 0.15
_STARVING = 1.5  # times today's longest wait
_LONGEST_DESCRIPTION = 100
_IN_SHORT = {  # what follows the names of scenarios
    Verdict.SHORTER: "would shorten waits",
    Verdict.SHORTER_HERE: "would have shortened waits in this period, but may not in another",
    Verdict.LONGER: "would lengthen waits",
    Verdict.LONGER_HERE: "would have lengthened waits in this period, but may not in another",
    Verdict.OVERLOADED: "would leave the site unable to keep up with its jobs",
    Verdict.LOSES_WORK: "would reject or cut off work, so shorter waits there are no plain gain",
    Verdict.LESS_DEMAND: "would run less work than today, so shorter waits there are no plain gain",
    Verdict.SLOWER: "would make jobs run longer, so shorter waits there are no plain gain",
    Verdict.PUTS_OFF: "would put off work until after the period, so shorter waits there are no plain gain",
    Verdict.UNCLEAR: "would make no clear difference to the mean wait",
    Verdict.SAME: "would change no wait at all",
    Verdict.FAILED: "could not be replayed",
}
_SHORTER, _LONGER = (Verdict.SHORTER, Verdict.SHORTER_HERE), (Verdict.LONGER, Verdict.LONGER_HERE)


def quoted(name: str) -> str:
    return f"'{printable(name)}'"


def of_today(today: Comparison, site: str) -> list[str]:
    mean, long = map(duration_words, (today.mean_wait.today, today.long_wait.today))
    has_arrays = today.today.facts(False)["has_arrays"]
    counting = ", counting an array as one job" if has_arrays else ""
    tail = f" One in twenty waits over {long}." if today.long_wait.today >= 1 else ""
    found = [f"Today a job at {site} waits {mean} on average{counting}.{tail}"]
    if not today.keeps_up:
        found.append("Even today the backlog grows through the period, so a longer period may show longer waits.")
    return found


def _of_waits(compared: Comparison, name: str) -> str:
    wait, verdict = compared.mean_wait, compared.of_mean
    value, *ends = comparable_words(*(wait[1:2] if math.isnan(wait.low) else wait[1:]))
    span, change = f"between {range_words(*ends)}" if ends else "", wait.changes[0]
    if verdict == Verdict.UNCLEAR:
        likely = f" it would probably lie {span}" if span else f" it was {value} in the replay"
        return f"With {name}, the mean wait would not clearly change:{likely}."
    amount = "" if math.isnan(change) or change >= 1 else f" by {share_words(abs(change))}"
    factor = f", {1 + change:,.{int(change < 9)}f} times today's" if 1 <= change < 99 else ""
    if verdict in (Verdict.SHORTER, Verdict.LONGER):
        likely = f" (probably {span})" if len(set(ends)) > 1 else ""
        verb = "fall" if verdict == Verdict.SHORTER else "rise"
        return f"With {name}, the mean wait would {verb}{amount} to {value}{factor}{likely}."
    verb = "fallen" if verdict == Verdict.SHORTER_HERE else "risen"
    doubt = f"in another period it could lie anywhere {span}" if span else "the log is too short to say more"
    return f"With {name}, this period's mean wait would have {verb}{amount} to {value}{factor}, but {doubt}."


def _of_overload(compared: Comparison, name: str) -> str:
    opening = f"With {name}, the site cannot keep up"
    if stop := compared.own.stop:
        when = (
            "after the period's end" if stop["stopped_at"] >= 1 else f"{share_words(stop['stopped_at'])} of the way in"
        )
        ours, theirs = stop["longest_queue"], compared.today.of_log("longest_queue")
        return (
            f"{opening}: its queue reached {ours:,.0f} jobs, against about {theirs:,.0f} today, so its replay was "
            f"stopped {when}."
        )
    return (
        f"{opening}: its backlog grows through the period. The mean wait in this period would be "
        f"{duration_words(compared.mean_wait.value)}, and a longer period would probably show more."
    )


def _of_work(compared: Comparison) -> list[str]:
    own, today, found = compared.own, compared.today, []
    is_flattered = compared.of_mean not in _LONGER and not compared.falls_behind
    no_gain = "That is no plain gain, because it" if is_flattered and compared.of_mean in _SHORTER else "It"
    if compared.loses_work:
        shares = {"of the work": "work_lost", "of the GPU work": "gpu_work_lost"}
        lost = {what: own.mean(metric) - today.mean(metric) for what, metric in shares.items()}
        parts = (
            [f"loses {listed(each)}"] if (each := [f"{share_words(x)} {k}" for k, x in lost.items() if x > 0]) else []
        )
        parts += [f"rejects {share_words(jobs)} of the jobs"] if (jobs := own.mean("jobs_rejected")) else []
        found.append(f"{no_gain} {' and '.join(parts[::-1])}; the waits are those of the jobs that remain.")
    elif compared.verdict == Verdict.LESS_DEMAND:
        found.append(f"{no_gain} runs {share_words(-compared.work_change)} less work than today.")
    elif affected := own.mean("jobs_affected"):
        found.append(f"It affects the requests of {share_words(affected)} of the jobs, but all their work is done.")
    if slowing := compared.slowing:
        opening = no_gain if compared.verdict == Verdict.SLOWER else "It"
        more = f"{duration_words(abs(slowing))} {'longer' if slowing > 0 else 'less'}"
        found.append(f"{opening} makes jobs run {more} on average, which does not count as waiting.")
    elif compared.verdict == Verdict.SLOWER:
        found.append(f"{no_gain} makes the widest jobs run narrower and for longer, which does not count as waiting.")
    if metric := compared.put_off:
        work, ours, theirs = "GPU work" if "gpu" in metric else "work", own.mean(metric), today.mean(metric)
        opening = no_gain if compared.verdict == Verdict.PUTS_OFF else "It"
        found.append(
            f"{opening} leaves {share_words(ours)} of the {work} undone at the end of the period, against "
            f"{share_words(theirs)} today."
        )
    return found


def _arrays_differ(compared: Comparison) -> bool:
    """Whether the mean per job tells another story than the mean per submission."""
    per_job, per_submission = (
        (compared.own.mean(metric) + MINUTE) / (compared.today.mean(metric) + MINUTE)
        for metric in ("mean_wait", "mean_submission_wait")
    )
    return abs(per_job / per_submission - 1) > _ARRAYS_DIFFER and not compared.falls_behind


def of_scenario(compared: Comparison, description: str = "") -> list[str]:
    """What a scenario does to the site as a whole. A short description follows its name."""
    name = quoted(compared.name) + (f" ({description})" if 0 < len(description) <= _LONGEST_DESCRIPTION else "")
    if compared.own.error:
        return [f"The scenario {name} could not be replayed: {compared.own.error}"]
    if compared.own.stop:
        return [_of_overload(compared, name)]
    if compared.is_same:
        is_as_full = compared.own.of_log("processors_in_use") == compared.today.of_log("processors_in_use")
        return [
            f"With {name}, {'nothing changes: ' if is_as_full else ''}every job waits exactly as long as it does today."
        ]
    found = [(_of_overload if compared.falls_behind else _of_waits)(compared, name), *_of_work(compared)]
    if compared.of_long_waits in _LONGER and compared.of_mean not in _LONGER and not compared.falls_behind:
        long = duration_words(compared.long_wait.value)
        found.append(f"The long waits would grow, however: one job in twenty would wait over {long}.")
    if _arrays_differ(compared):
        before, after = comparable_words(*(own.of_log("mean_wait") for own in (compared.today, compared.own)))
        found.append(f"If every task of an array counts as a job, the mean wait goes from {before} to {after}.")
    longest = compared.longest_wait
    if longest.low > _STARVING * compared.today.values("max_wait").max() and not compared.falls_behind:
        before, after = comparable_words(*longest[:2])
        found.append(f"The longest wait would grow from {before} to {after}.")
    if not (compared.keeps_up or compared.falls_behind):
        also = "would still" if not compared.today_keeps_up else "would slowly"
        found.append(f"Its backlog {also} grow through the period, so a longer period may show longer waits.")
    return found


def _with_waits(group: Group, warns: bool) -> str:
    before, after = comparable_words(group.wait.today, group.wait.value)
    doubt = "; today's replay is off for them" if warns and group.is_off else ""
    return f"{group.phrase} ({after} instead of {before}{doubt})"


def of_groups(groups: list[Group], warns: bool, most: int = 3, with_gains: bool = True) -> list[str]:
    """Who gains and who loses most. With `warns`, it names the groups whose recorded waits the replay misses."""
    found = []
    if rejected := most_affected(groups, Fate.REJECTED, most=most):
        shares = listed([f"{share_words(group.rejected)} of {_definite(group.phrase)}" for group in rejected])
        found.append(f"It rejects {shares}.")
    sides = [(Fate.GAINS, Fate.GAINS_HERE, "fall", "fallen")] if with_gains else []
    for lasting, in_period, verb, done in [*sides, (Fate.LOSES, Fate.LOSES_HERE, "rise", "risen")]:
        if chosen := most_affected(groups, lasting, in_period, most=most):
            opening = f"Waits would {verb}" if chosen[0].fate == lasting else f"In this period, waits would have {done}"
            found.append(f"{opening} for {listed([_with_waits(group, warns) for group in chosen])}.")
    return found


def _definite(phrase: str) -> str:
    return phrase if phrase.startswith("the ") else f"the {phrase}"


def _mean_in_short(item: Comparison) -> str:
    if item.verdict == Verdict.UNCLEAR and _arrays_differ(item):
        return " (except for the tasks of arrays)"
    return f" (mean wait {duration_words(item.mean_wait.value)})" if item.verdict in (*_SHORTER, *_LONGER) else ""


def _best(scenarios: Sequence[Comparison]) -> list[Comparison]:
    """The plain gain with the shortest mean wait, if there is one."""
    gains = next((own for verdict in _SHORTER if (own := [item for item in scenarios if item.verdict == verdict])), [])
    return sorted(gains, key=lambda item: item.mean_wait.value)[:1]


def told_in_full(scenarios: Sequence[Comparison]) -> Sequence[Comparison]:
    """Those that have sentences of their own in the opening."""
    return scenarios if len(scenarios) <= _MOST_IN_FULL else _best(scenarios)


def opening(
    scenarios: Sequence[Comparison], groups: dict[str, list[Group]], user_names: bool, warns: bool
) -> list[str]:
    """A few sentences on all scenarios."""
    best, in_full, found = _best(scenarios), told_in_full(scenarios), []
    for item in in_full:
        found += of_scenario(item, "" if item.is_same else item.own.facts(user_names).get("description", ""))
        if item.verdict not in (Verdict.OVERLOADED, Verdict.LONGER, Verdict.LOSES_WORK):
            found += of_groups(groups[item.name], warns, most=1, with_gains=item.verdict == Verdict.UNCLEAR)
    for verdict, outcome in _IN_SHORT.items():
        others = [item for item in scenarios if item.verdict == verdict and item not in in_full]
        if names := [quoted(item.name) + _mean_in_short(item) for item in others]:
            more = [f"{len(names) - _MOST_NAMED:,} more"] if len(names) > _MOST_NAMED else []
            also = best and best[0].verdict == verdict
            outcome = outcome.replace("would ", "would also ", 1) if also else outcome
            found.append(
                f"The scenario{'s' if len(names) > 1 else ''} {listed([*names[:_MOST_NAMED], *more])} {outcome}."
            )
    return found
