"""What a site folder records besides its jobs: drains, reservations, past usage and the speed of backfilling."""

import gzip
import math
import random
import re
from datetime import UTC

import pytest

from sim_engine import InputError
from sweeps.sites.site import Site, read_site
from tests.support.site_folders import (
    EVENTS,
    FIRST,
    HOUR,
    RESERVATIONS,
    TWO_NODES,
    date,
    hours_waited,
    lines,
    ran,
    write_folder,
)

SDIAG = """sdiag output at Mon Feb 03 12:00:00 2025 ({})
Main schedule statistics (microseconds):
\tMean cycle:   7
Backfilling stats
\tMean cycle: 400000
\tDepth Mean: 80
\tDepth Mean (try depth): {}
"""
NOON = int(FIRST.replace(tzinfo=UTC).timestamp()) + 12 * HOUR
LIVE = (
    "ReservationName={} StartTime={} EndTime={} Duration=01:00:00 Nodes={} NodeCnt=1 Flags={} TRES=cpu={} Users=bob "
    "Accounts=(null) State=INACTIVE"
)


def event(hosts, start, end, state="DRAIN", cluster="one", reason="disk"):
    return f"{cluster}|{hosts}|{date(start)}|{'Unknown' if end is None else date(end)}|{state}|{reason}|root(0)"


def booking(hosts, start, end, cpus=4, name="course", flags=""):
    return f"one|{name}|cpu={cpus}|{date(start)}|{date(end)}|{hosts}|{flags}"


def periods(folder, **options):
    """As hosts, start and end in hours, and kind."""
    workload = Site(str(folder), {}, **options).workload
    machine = workload.machine

    def shown(period, kind):
        start = machine.origin + period.start - workload.submit[0]
        return period.hosts, start / HOUR, (start + period.duration) / HOUR, kind

    closed = [shown(period, "closed" if period.announced else "drain") for period in machine.maintenance]
    return sorted([*closed, *(shown(period, name) for name, period in machine.reservations.items())])


@pytest.mark.parametrize(
    ("state", "is_out"),
    [
        *((state, True) for state in ("DRAIN", "DRNG", "DOWN*", "DRAIN$", "FAILG", "IDLE+DRAIN", "down~", "INVAL")),
        *((state, False) for state in ("IDLE~", "POWERED_DN", "IDLE+POWERED_DOWN", "MAINT", "")),
    ],
)
def test_which_states_take_a_node_out_of_service(tmp_path, state, is_out):
    write_folder(tmp_path, [ran()], events=lines(EVENTS, event("n1", 1, 2, state)))
    assert periods(tmp_path) == [("n1", 1, 2, "drain")] * is_out


def test_rows_of_events_are_joined_and_those_of_others_left_out(tmp_path):
    rows = [
        event("", -5, None, "", reason="Cluster Registered TRES"),
        event("n[1-2],gone", 1, 2, reason="fan | psu"),
        event("n1", 2, 3, "DOWN"),
        EVENTS,
        event("n1", 2.5, 4),
        event("n2", 5, 6, cluster="other"),
        event("n2", -9, -8),
        event("n2", 7, None),
    ]
    write_folder(tmp_path, [ran(hours=3)], events=lines(EVENTS, *rows), time=date(10))
    assert periods(tmp_path) == [("n1", 1, 4, "drain"), ("n2", 1, 2, "drain"), ("n2", 7, 10 + 3, "drain")]


def test_drains_are_the_union_of_the_events(tmp_path):
    draw = random.Random(1)
    spans = [(f"n{draw.randint(1, 2)}", start := draw.randint(1, 300), start + draw.randint(1, 6)) for _ in range(80)]
    write_folder(tmp_path, [ran(hours=400)], events=lines(EVENTS, *(event(*span) for span in spans)))
    hosts = {"n1": ["n1"], "n2": ["n2"], "n[1-2]": ["n1", "n2"]}
    found = [(n, hour) for own, a, b, _ in periods(tmp_path) for n in hosts[own] for hour in range(int(a), int(b))]
    assert sorted(found) == sorted({(host, hour) for host, start, end in spans for hour in range(start, end)})


def test_a_drain_is_a_surprise_and_a_reservation_is_planned_for(tmp_path):
    jobs = [ran(0, hours=2, nodes=2), ran(2.5, nodes=2)]
    assert hours_waited(write_folder(tmp_path / "a", jobs, events=lines(EVENTS, event("n1", 1, 3)))) == [0, 0.5]
    folder = write_folder(tmp_path / "b", jobs[:1], reservations=lines(RESERVATIONS, booking("n1", 1, 3)))
    assert hours_waited(folder) == [3]


def test_each_row_of_a_reservation_serves_the_jobs_of_its_time(tmp_path):
    rows = [booking("n1", 1, 2), booking("n1", 2, 3), booking("n2", 25, 27), booking("n[1-2]", 49, 50, 8)]
    jobs = [ran(0, hours=40), ran(1, hours=1.5, Reservation="course"), ran(1.5), ran(25.5, Reservation="course")]
    write_folder(tmp_path, jobs[1:], reservations=lines(RESERVATIONS, *rows))
    assert periods(tmp_path) == [("", 48, 49, "closed"), ("n1", 0, 2, "course"), ("n2", 24, 26, "course#2")]
    assert read_site(tmp_path).workload.jobs["reservation"].to_pylist() == ["course", "", "course#2"]
    rows = [booking("n[1-2]", 1, 3, 8), booking("n[1-2]", 25, 27, 8)]
    write_folder(tmp_path, [*jobs[1:], ran(25.5)], reservations=lines(RESERVATIONS, *rows))
    assert hours_waited(tmp_path) == [0, 1.5, 0, 1.5]


def test_a_job_stays_in_a_reservation_that_grows(tmp_path):
    rows = lines(RESERVATIONS, booking("n1", 1, 2), booking("n[1-2]", 2, 9, 8))
    jobs = [ran(1, hours=0.5, Reservation="course"), ran(1.5, hours=3, Reservation="course")]
    assert hours_waited(write_folder(tmp_path, jobs, reservations=rows)) == [0, 0.5]


@pytest.mark.parametrize(
    ("outer", "inner", "wait"), [("", "OVERLAP", 0), ("MAINT", "MAINT", 0), ("MAINT", "OVERLAP", 7)]
)
def test_which_of_two_overlapping_reservations_has_the_nodes(tmp_path, outer, inner, wait):
    rows = [f"one|wide|cpu=8|{date(1)}|{date(9)}|n[1-2]|{outer}", f"one|own|cpu=4|{date(2)}|{date(4)}|n2|{inner}"]
    jobs = [ran(1.5, hours=0.25), ran(2, Reservation="own")]
    write_folder(tmp_path, jobs, reservations=lines(RESERVATIONS, *rows))
    assert hours_waited(tmp_path) == [7.5, wait]


def test_flex_and_an_overlap_of_two_used_reservations_are_omissions(tmp_path):
    rows = [f"one|wide|cpu=8|{date(1)}|{date(9)}|n[1-2]|FLEX", f"one|own|cpu=4|{date(2)}|{date(4)}|n2|OVERLAP"]
    jobs = [ran(1, Reservation="wide"), ran(1, Reservation="wide"), ran(2, Reservation="own")]
    write_folder(tmp_path, jobs, reservations=lines(RESERVATIONS, *rows))
    listed = [(text[:25], jobs) for text, jobs in read_site(tmp_path).omissions]
    assert listed == [("reservation wide: the fla", 2), ("reservation own: its jobs", 1)]


def test_a_reservation_without_nodes_takes_the_first_of_the_default_partition(tmp_path):
    conf = "NodeName=g1,n[1-3] CPUs=4\nPartitionName=gpu Nodes=g1\nPartitionName=plain Nodes=n[1-3] Default=YES\n"
    table = lines("Cluster|Name|TRES|TimeStart|TimeEnd|UnusedWall", f"one|course|cpu=8|{date(1)}|{date(2)}|3600.0")
    write_folder(tmp_path, [ran(0), ran(1.5)], conf, reservations=table)
    assert periods(tmp_path) == [("n[1-2]", 1, 2, "closed")]
    assert [jobs for text, jobs in read_site(tmp_path).omissions if "does not name its nodes" in text] == [1]
    write_folder(tmp_path, [ran(0)], conf, reservations_live=LIVE.format("course", date(1), date(2), "n[2-3]", "", 8))
    assert periods(tmp_path) == [("n[2-3]", 1, 2, "closed")]


def test_reservations_of_cores_or_licences_are_omissions(tmp_path):
    rows = [booking("n[1-2]", 0, 2, 3, "cores"), f"one|lic|license/x=2|{date(0)}|{date(2)}||ANY_NODES"]
    write_folder(tmp_path, [ran(), ran(Reservation="lost")], reservations=lines(RESERVATIONS, *rows))
    assert periods(tmp_path) == [("n1", 0, 2, "closed")]
    texts = " ".join(text for text, _ in read_site(tmp_path).omissions)
    assert re.search("cores: it holds some cores.*lic: it holds no nodes.*that jobs name and no dump", texts)


@pytest.mark.parametrize(("flag", "days"), [("DAILY", range(4, 10)), ("WEEKDAY", [4, 7, 8, 9]), ("WEEKLY", [4, 11])])
def test_a_live_reservation_repeats_until_the_waiting_jobs_can_have_run(tmp_path, flag, days):
    live = LIVE.format("daily", date(4 * 24 + 8), date(4 * 24 + 9), "n1", f"{flag},SPEC_NODES", 4)
    write_folder(tmp_path, [ran(hours=5 * 24)], reservations=live.replace(" Nodes", "\n   Nodes"), time=date(4 * 24))
    assert periods(tmp_path) == [("n1", 24 * day + 8, 24 * day + 9, "closed") for day in days]


def test_only_a_magnetic_reservation_takes_the_jobs_of_its_users(tmp_path):
    for flag, waits in (("MAINT", [1, 1]), ("MAGNETIC", [1, 0])):
        live = LIVE.format("all", date(0), date(2), "ALL", flag, 8)
        assert hours_waited(write_folder(tmp_path, [ran(1), ran(1, User="bob")], reservations=live)) == waits


@pytest.mark.parametrize("in_unix_time", ["jobs.sacct", "events.txt", "jobs.sacct events.txt"])
def test_unix_times_and_dates_meet_through_the_zone_that_sdiag_shows(tmp_path, in_unix_time):
    def unix_time(match):
        return str(int(FIRST.fromisoformat(match[0]).replace(tzinfo=UTC).timestamp()) - 2 * HOUR)

    write_folder(tmp_path, [ran()], events=lines(EVENTS, event("n1", 5, 6)))
    for path in map(tmp_path.joinpath, in_unix_time.split()):
        path.write_text(re.sub(r"2025-[\d:T-]+", unix_time, path.read_text()))
    assert any("time zone" in text for text in read_site(tmp_path).workload.warnings) == (" " not in in_unix_time)
    (tmp_path / "sdiag.txt").write_text(SDIAG.format(NOON - 2 * HOUR, 0))
    assert periods(tmp_path) == [("n1", 5, 6, "drain")]
    assert not any("time zone" in text for text in read_site(tmp_path).workload.warnings)


def test_the_users_periods_add_to_the_sites_and_a_smaller_machine_drops_those_of_its_lost_nodes(tmp_path):
    files = {"events": lines(EVENTS, event("n2", 1, 2)), "reservations": lines(RESERVATIONS, booking("n1", 3, 4))}
    write_folder(tmp_path, [ran(Reservation="course")], **files)
    drain, course = ("n2", 1, 2, "drain"), ("n1", 3, 4, "course")
    for changes, expected in (
        ({"machine.maintenance": {"start": "5h", "duration": "1h"}}, [("", 5, 6, "closed"), course, drain]),
        ({"machine.maintenance": []}, [course]),
        ({"machine.reservations": {}}, [drain]),
        ({"machine.nodes.n1.count": 1}, [course]),
        ({"machine.reservations.course.duration": "2h"}, [("n1", 3, 5, "course"), drain]),
    ):
        assert periods(tmp_path, machine_changes=changes) == expected


def test_a_snapshot_takes_its_drains_from_sinfo(tmp_path):
    sinfo = lines(
        "Mon Feb  3 02:00:00 2025",
        "NODELIST   NODES PARTITION       STATE CPUS REASON     ",
        "n1             1    plain*       mixed 4    none       ",
        "n2             1    plain*    draining 4    a bad disk ",
    )
    assert periods(write_folder(tmp_path, [ran()], sinfo=sinfo, time=date(2))) == [("n2", 2, 3, "drain")]


def test_past_usage_is_what_the_logs_jobs_cannot_explain(tmp_path):
    """Ann's usage at the dump comes from a slow model of decay, and 50,000 of it from before the log."""
    jobs = [ran(0, hours=2, start=1), ran(3, hours=1, nodes=2), ran(0, hours=6, User="bob")]
    raw = 50_000.0
    for minute in range(6 * 60):
        raw = raw * 0.5 ** (1 / 240) + 60 * 1.5 * 2 * (4 * (minute < 120) + 8 * (180 <= minute < 240))
    rows = [
        "root|||9",
        " lab||1|9",
        f"  lab|ann|1|{raw + 500_000 * 0.5**1.5:.0f}",
        "  lab|bob|1|260000",
        "  lab|eve|1|100",
    ]
    conf = TWO_NODES.replace("Default=YES", "TRESBillingWeights=CPU=2") + "PriorityDecayHalfLife=4:00:00\n"
    files = {
        "qos": "Name|Priority|UsageFactor\nnormal|0|1.5",
        "sshare": lines("Account|User|RawShares|RawUsage", *rows),
    }
    write_folder(tmp_path, jobs, conf, time=date(6), **files)
    expected = {"ann": pytest.approx(550_000, rel=1e-3), "eve": pytest.approx(100 * 2**1.5)}
    workload = read_site(tmp_path).workload
    assert (workload.machine.accounts["lab"].usage, workload.machine.usage_time) == (expected, workload.submit[0])

    (other := tmp_path / "other.conf").write_text(TWO_NODES)
    assert read_site(tmp_path, other).workload.machine.accounts["lab"].usage == expected
    (tmp_path / "time.txt").write_text(date(41))
    assert read_site(tmp_path).workload.machine.accounts["lab"].usage == {}


@pytest.mark.parametrize(("depth", "seconds"), [(40, 0.01), (0, 0)])
def test_sdiag_gives_the_time_that_backfilling_needs_for_a_job(tmp_path, depth, seconds):
    write_folder(tmp_path, [ran()], sdiag=SDIAG.format(NOON, depth))
    assert read_site(tmp_path).policy.settings["backfill.test_time"] == pytest.approx(seconds)


FILES = {
    "events": lines(EVENTS, event("n[1-2]", 1, 2), event("n1", 3, None)),
    "reservations": lines(RESERVATIONS, booking("n1", 5, 6), LIVE.format("x", date(7), date(8), "n2", "DAILY", 4)),
    "sshare": "Account|User|RawShares|RawUsage\nroot|||9\n lab||1|9\n  lab|ann|1|900000\n",
    "site": lines("version=1", f"start={date(0)}", f"time={date(9)}"),
    "sdiag": SDIAG.format(NOON, 4),
    "sinfo": "NODELIST STATE\nn2 down*\n",
    "squeue": "JOBID|STATE|PARTITION|DEPENDENCY|REASON\n2|PENDING|plain|afterok:1(unfulfilled)|Dependency\n",
}


def test_files_as_people_save_them_read_like_clean_ones(tmp_path):
    clean = read_site(write_folder(tmp_path, [ran()], **FILES))
    for path in list(tmp_path.iterdir()):
        content = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n")
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(content))
        path.unlink()
    saved = read_site(tmp_path)
    assert (saved.workload.digest, saved.policy.settings) == (clean.workload.digest, clean.policy.settings)
    assert len(saved.workload.machine.maintenance) > 4


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("events", date(1), "soon", r"events.txt, line 2: start is 'soon'"),
        ("events", date(1), "45691.04", r"line 2: start is '45691.04', which is neither a date nor a Unix time"),
        ("events", "n[1-2]", "n[1-", r"events.txt, line 2: nodename is 'n\[1-', which is not a list"),
        ("events", "|disk|root(0)", "", r"events.txt, line 2: it has 5 fields, and the header has 7"),
        ("events", "State", "Mood", r"events.txt has no column state. Give the output of 'sacctmgr -P show events'"),
        ("sshare", "900000", "much", r"sshare.txt, line 4: RawUsage is 'much'"),
        ("site", "version=1", "version=2", r"site.txt has format version 2, and this schedlab reads 1. Upgrade"),
        ("site", date(9), "noon", r"site.txt, line 3: time is 'noon'"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, name, old, new, message):
    write_folder(tmp_path, [ran()], **FILES | {name: FILES[name].replace(old, new)})
    with pytest.raises(InputError, match=message):
        read_site(tmp_path)


@pytest.mark.slow
def test_damaged_files_are_read_or_refused_with_a_message(tmp_path):
    draw, outcomes = random.Random(0), []
    pieces = ["", "|", "\n", "9999", "0", "-", "[", "=", "Unknown", "1e999", "9" * 30, "\u00b2", " ", date(9e5), "ALL"]
    for _ in range(60):
        name = draw.choice(list(FILES))
        words = re.split(r"([|=\n ])", FILES[name])
        for _ in range(draw.randint(1, 3)):
            words[draw.randrange(len(words))] = draw.choice(pieces)
        write_folder(tmp_path, [ran(), ran(1, Reservation="x")], **FILES | {name: "".join(words)})
        try:
            outcomes.append(math.isfinite(read_site(tmp_path).workload.machine.origin or 0))
        except InputError:
            outcomes.append(False)
    assert 10 < sum(outcomes) < 55


def test_a_listing_of_jobs_or_nodes_never_replaces_the_associations(tmp_path):
    conf, assoc = TWO_NODES + "AccountingStorageEnforce=limits", "Account|User|Share|GrpJobs\nlab||1|1\nlab|ann|1|\n"
    folder, dump = write_folder(tmp_path / "site", [ran(), ran()], conf, assoc=assoc), tmp_path / "dump"
    for text in ("JOBID|USER|ACCOUNT|STATE|REASON\n9|ann|lab|PENDING|Priority", "NODELIST PARTITION STATE\nn1 p idle"):
        dump.write_text(text)
        assert hours_waited(folder, None, [dump]) == [0, 1]
    with pytest.raises(InputError, match="lists jobs, but is not the output of squeue"):
        read_site(folder, None, [folder / "jobs.sacct"])
