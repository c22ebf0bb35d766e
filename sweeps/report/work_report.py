"""What a reader must know of the jobs that were not run, and of the comparisons that get no verdict."""

from collections.abc import Iterator, Sequence

from sim_engine.base.units import format_duration
from sweeps.evaluation.equal_work import share_text
from sweeps.report.accounts import Account
from sweeps.report.doubts import FAILED_REPLICA, GROWING_BACKLOG, LONG_WAITS
from sweeps.report.entries import Entry, Results
from sweeps.report.page import ReportSection
from sweeps.report.statistics import BLOCKS
from sweeps.report.table import Row, Table, count_cell, share_cell, some_of
from sweeps.report.words import capital


def _by_workload(results: Results) -> dict[str, dict[str, Account]]:
    found: dict[str, dict[str, Account]] = {}
    for entry in results.listed:
        for workload, account in results.accounts_of(entry).items():
            found.setdefault(workload, {})[entry.label] = account
    return found


def work_sections(results: Results) -> Iterator[ReportSection]:
    """The section with a row for each workload and policy, if any job was left out."""
    accounts = [(name, *item) for name, own in _by_workload(results).items() for item in own.items()]
    rows: list[Row] = [
        [workload, label, *map(count_cell, (own.jobs, own.set_aside, own.cut)), *map(share_cell, own.not_run)]
        for workload, label, own in accounts
    ]
    table = Table(["workload", "policy", "jobs", "set aside", "cut short", "work_not_run", "jobs_not_run"], rows)
    text = (
        f"The jobs of the {results.phrase(results.period)} that the machine or an effect set aside, or that were cut "
        "short. Counts are for one replay; with several seeds, for the worst one."
    )
    if any(own.set_aside or own.cut for *_, own in accounts):
        yield ReportSection("not-run", "Work that was not run", [text], table=table, folded=len(rows) > 30)


def work_notes(results: Results) -> Iterator[str]:
    """The notes on work that was not run and on long waits. Every count is for one replay of one workload."""
    phrase, accounts = results.phrase(results.period), _by_workload(results)
    for workload, count in results.accounts.unrecorded.items():
        yield (
            f"{workload}: the machine set {count:,} of the log's jobs aside. This folder is from an earlier version, "
            "which did not record their work, so work_not_run is not known and the counts below leave them out."
        )
    for workload, own in accounts.items():
        if text := _left_out(own):
            yield f"{workload}, {phrase}: {text}"
        yield from _doubt_notes(results, workload, own)
    if (seeds := results.study.seeds) > 1:
        ran = [entry for entry in results.listed if results.accounts_of(entry)]
        once = [entry.label for entry in ran if all(own.seeds == 1 for own in results.accounts_of(entry).values())]
        if once:
            who = "any policy here" if len(once) == len(ran) else some_of(once, most=8)
            yield f"The seed changes nothing for {who}, so those scores are of one replay, not of {seeds}."


def _doubt_notes(results: Results, workload: str, accounts: dict[str, Account]) -> Iterator[str]:
    """Which policies get no verdict against any other, and why."""
    if not (results.study.has_held_out or workload in results.resampled):
        return
    by_doubt: dict[str, list[Entry]] = {}
    for entry in (entry for entry in results.listed if entry.label in accounts):
        by_doubt.setdefault(results.own_doubt(entry, workload), []).append(entry)
    for doubt, entries in by_doubt.items():
        head = f"{workload}: no verdict is given on {some_of([entry.label for entry in entries], most=8)}"
        worst = max((accounts[entry.label] for entry in entries), key=lambda item: item.longest_wait)
        span = f"a {results.phrase(results.period)} of {format_duration(worst.length)}"
        if (1.01 if workload in results.resampled else BLOCKS) * worst.arrivals < worst.length:
            span = f"segments whose arrivals end after {format_duration(worst.arrivals)}"
        waits = f"wait up to {format_duration(worst.longest_wait)} in {span}"
        if doubt == LONG_WAITS:
            ending = "That span is too short to show whether such waits would keep growing."
            yield f"{head}, under which jobs {waits}. {ending}"
        elif doubt == GROWING_BACKLOG:
            yield f"{head}, under which a backlog grows. Jobs {waits}, and a longer span could be far worse."
        elif doubt == FAILED_REPLICA:
            yield f"{head}, which failed on a replica: {results.replays(entries[0], workload).error}"
        elif doubt:
            yield f"{head}, under which {doubt} of the replicas. Jobs {waits}."


def assumption_notes(results: Results, entries: Sequence[Entry], are_named: bool = True) -> Iterator[str]:
    """What the policies with test runs take for granted, and the work that they lose."""
    for clause in dict.fromkeys(clause for entry in entries for clause in entry.assumptions):
        some = [entry for entry in entries if clause in entry.assumptions]
        losses = sorted(loss for entry in some if (loss := entry.score(results.period, "lost_to_tests")) >= 0)
        lost = " to ".join(dict.fromkeys(map(share_text, losses[:1] + losses[-1:])))
        head = f"With test runs: {some_of([entry.label for entry in some], most=8)}. " if are_named else ""
        cost = (
            f" Stopped tests lost {lost} of the machine's time in the {results.phrase(results.period)}." if lost else ""
        )
        yield f"{head}{capital(clause)}.{cost}"


def _left_out(accounts: dict[str, Account]) -> str:
    ranked = sorted(accounts, key=lambda label: (accounts[label].not_run.work_not_run, accounts[label].set_aside))
    least, most = accounts[ranked[0]], accounts[ranked[-1]]
    if not (most.set_aside or most.cut):
        return ""
    if len({(item.set_aside, item.cut, str(item.not_run)) for item in accounts.values()}) == 1:
        return f"{_fates(most)}."
    text = f"under {ranked[-1]}, {_fates(most)}. Under {ranked[0]}, {_fates(least)}."
    if any(item.not_run.differs_from(other.not_run) for item in accounts.values() for other in (least, most)):
        text += " Policies that ran such different work cannot be compared, and get no verdict."
    return text


def _fates(account: Account) -> str:
    counts = {"set aside": account.set_aside, "cut short": account.cut}
    fates = " and ".join(
        f"{count:,} {'was' if count == 1 else 'were'} {fate}" for fate, count in counts.items() if count
    )
    if not fates:
        return f"all {account.jobs:,} jobs ran to their end"
    worst = " with the worst seed" if account.seeds > 1 else ""
    share = share_cell(account.not_run.work_not_run).text
    lost = "" if share == "-" else f", so {share} of the work was not run"
    return f"of {account.jobs:,} jobs, {fates}{worst}{lost}"
