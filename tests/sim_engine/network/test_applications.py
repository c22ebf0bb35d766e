"""Skeletons on the flit-level network."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from sim_engine import InputError, run_mix
from sim_engine.interconnect.settings import NetworkSettings
from sim_engine.models.applications import execution
from sim_engine.models.applications import rank as recording
from sim_engine.models.applications import rounds as matching
from sim_engine.models.applications import run as running
from sim_engine.models.applications.expansion import prepare
from sim_engine.models.applications.rounds import DeadlockError
from sim_engine.models.applications.settings import read_mix
from sim_engine.models.applications.skeletons import SKELETONS
from sim_engine.models.flits import events
from tests.support.networks import SMALL, places_of_events
from tests.support.slow_ranks import run_slowly
from tests.support.system import LONG

NS = 1e-9


def run(*jobs, seed=0, **keys):
    return run_mix({"topology": SMALL, "jobs": jobs} | keys, seed)


def program_of(job, **keys):
    return prepare(read_mix({"topology": SMALL, "jobs": [job]} | keys), 0)[0].program


def messages(program):
    return list(zip(program.source.tolist(), program.target.tolist(), program.size.tolist(), strict=True))


def flits_by_link(result, kind):
    return [row["flits"] for row in result.links.to_pylist() if row["kind"] == kind]


def one_way(local, far, flits):
    """Cycles: two nodes' links, the links between routers, each router's delay, and the flits one after another."""
    return 2 + 10 * local + 100 * far + 2 * (local + far + 1) + flits


@pytest.mark.parametrize(("other", "local", "far"), [(1, 0, 0), (2, 1, 0), (8, 0, 1), (10, 1, 1), (34, 2, 1)])
def test_ping_pong_in_closed_form(other, local, far):
    job = {"skeleton": "ping-pong", "nodes": [0, other], "size": 100, "rounds": 7, "compute": "50ns", "start": "1ms"}
    result, trip = run(job, flit_bytes=16, cycle_ns=2), 2 * NS * one_way(local, far, 7)
    row = result.job("ping-pong")
    assert (row["message_latency"], row["max_message_latency"]) == pytest.approx((trip, trip))
    assert row["runtime"] == pytest.approx(14 * (trip + 50 * NS))
    assert row["max_comm_time"] == pytest.approx(row["runtime"] - 7 * 50 * NS)
    assert result.metrics["mix_time"] == pytest.approx(1000 + 1e6 * row["runtime"])
    assert (row["messages"], row["bytes"], row["slowdown"]) == (14, 1400, 1)


def flow(me, size=0):
    yield me.recv(0) if me.rank else me.send(1, size)


def test_a_lone_flow_runs_at_the_rate_of_its_slowest_link_and_two_share_it():
    one, other = ({"skeleton": flow, "nodes": nodes, "size": 32 * 4000} for nodes in ([0, 8], [1, 9]))
    assert run(one).job("flow")["runtime"] == pytest.approx(NS * one_way(0, 1, 4000))
    assert run(one, global_bandwidth=0.25).job("flow")["runtime"] == pytest.approx(NS * one_way(0, 1, 16_000), rel=1e-3)
    assert run(one, other).jobs["slowdown"].to_pylist() == pytest.approx([8106 / 4106] * 2, rel=0.01)
    assert run(one, other | {"start": "5us"}).jobs["slowdown"].to_pylist() == [1, 1]


def test_a_background_job_repeats_until_the_others_end_and_is_measured_once():
    late = {"name": "late", "skeleton": flow, "nodes": [0, 8], "size": 32 * 4000, "start": "20us"}
    early = {"skeleton": flow, "nodes": [1, 9], "size": 32 * 1000, "rounds": 2, "background": True}
    result = run(late, early)
    assert 1.6 < result.job("late")["slowdown"] == result.metrics["mean_job_slowdown"] < 2
    assert (
        result.job("flow")["runtime"] == result.job("flow")["comm_time"] == pytest.approx(2 * NS * one_way(0, 1, 1000))
    )
    with pytest.raises(InputError, match="max_flits: the background has sent"):
        run(late | {"start": 1}, early, max_flits=10_000)
    assert run(late | {"start": 1000}, early | {"nodes": [1], "ranks_per_node": 2}).job("flow")["runtime"] == 0


def test_idle_time_costs_nothing_and_a_scale_shortens_sizes_and_times():
    row = run("allreduce:ranks=4,size=64M,compute=1h,rounds=3,scale=0.001").job("allreduce")
    assert row["runtime"] - row["comm_time"] == pytest.approx(3 * 3.6)
    assert row["bytes"] == 3 * 4 * 2 * round(64 * 2**20 / 1000)


def collective(me, which="", size=0, root=0, among=None):
    group = {"among": among}
    if among is None or me.rank in among:
        if which in ("broadcast", "reduce"):
            yield getattr(me, which)(size, root, **group)
        elif which == "barrier":
            yield me.barrier(**group)
        else:
            yield me.alltoall(size, **group) if which == "alltoall" else me.allreduce(size, which, **group)


def knowledge(program):
    """Per rank, the ranks whose start could have reached it by its end."""
    lists = [list(some) for some in np.split(program.operations, program.starts[1:-1])]
    known, carried = [{rank} for rank in range(len(lists))], {}
    while any(lists):
        for rank, operations in enumerate(lists):
            while operations and (operations[0] & 3 != recording.WAIT or operations[0] >> 2 in carried):
                message, kind = divmod(operations.pop(0), 4)
                if kind == recording.POST:
                    carried[message] = set(known[rank])
                known[rank] |= carried[message] if kind == recording.WAIT else set()
    return known


@pytest.mark.parametrize("count", [1, 2, 3, 8, 13])
def test_collectives_send_the_bytes_of_their_algorithms_and_reach_everyone(count):
    size, levels, among = 1001, int(math.log2(count)), random.Random(count).sample(range(15), count)
    root, spare = among[count // 2], count - 2**levels
    for which, sent, total in [
        ("ring", 2 * (count - 1) * count, 2 * (count - 1) * size),
        ("recursive-doubling", levels * 2**levels + 2 * spare, None),
        ("tree", 2 * (count - 1), None),
        ("broadcast", count - 1, None),
        ("reduce", count - 1, None),
        ("alltoall", count * (count - 1), None),
        ("barrier", count * math.ceil(math.log2(count)), 0),
    ]:
        job = {"skeleton": collective, "ranks": 15, "which": which, "size": size, "root": root, "among": among}
        program = program_of(job)
        assert (len(program.size), program.size.sum()) == (sent, sent * size if total is None else total), which
        known = knowledge(program)
        for rank in [root] if which == "reduce" else among:
            assert known[rank] >= ({root} if which == "broadcast" else set(among)), which
        assert sum(flits_by_link(run(job), "ejection")) == sum(max(1, math.ceil(part / 32)) for part in program.size)


def random_programs(draw, ranks):
    """Every send has its receive. A receive that comes early may block for ever."""
    lists = [[] for _ in range(ranks)]
    for _ in range(draw.randint(1, 25)):
        source, target, tag = draw.randrange(ranks), draw.randrange(ranks), draw.randrange(2)
        lists[source].append((draw.choice(["send", "isend"]), target, draw.choice([1, 3, 40]), tag))
        at = draw.randint(0, len(lists[target])) if draw.random() < 0.25 else len(lists[target])
        lists[target].insert(at, (draw.choice(["recv", "irecv"]), source, 0, tag))
    programs = []
    for operations in lists:
        programs.append(program := [])
        waiting = []
        for operation in operations:
            waiting += [len(program)] * operation[0].startswith("i")
            program += [operation, *[("compute", draw.randint(1, 60))] * (draw.random() < 0.3)]
            if waiting and draw.random() < 0.4:
                program.append(("wait", waiting.pop(draw.randrange(len(waiting)))))
    return programs


def scripted(me, script=()):
    requests = {}
    for at, (name, first, *rest) in enumerate(script[me.rank]):
        if rest:
            requests[at] = yield getattr(me, name)(first, *[32 * rest[0]] * ("send" in name), rest[1])
        else:
            yield me.compute(first * NS) if name == "compute" else me.wait(requests[first])


@pytest.mark.slow
def test_random_programs_run_as_under_a_slow_library():
    keys, deadlocks, cases = {"routing": "valn", "global_latency": 15, "local_latency": 3}, 0, 1000 if LONG else 60
    for seed in range(cases):
        draw = random.Random(seed)
        nodes, rounds = draw.sample(range(72), draw.randint(2, 5)), draw.randint(1, 3)
        script = random_programs(draw, len(nodes))
        job = {"skeleton": scripted, "nodes": nodes, "rounds": rounds, "script": script}
        network = NetworkSettings(topology=SMALL, **keys)
        if stuck := [rank for rank, end in enumerate(run_slowly(network, nodes, script, 1)[0]) if end is None]:
            with pytest.raises(DeadlockError) as error:
                run(job, **keys)
            assert error.value.ranks == stuck, seed
            deadlocks += 1
            continue
        ranks = run(job, **keys).ranks
        found = [np.round(ranks[name].to_numpy() / NS).tolist() for name in ("runtime", "comm_time")]
        assert tuple(found) == run_slowly(network, nodes, script, rounds), seed
    assert cases / 10 < deadlocks < 2 * cases / 3


def faulty(me, fault=""):
    if fault == "send" and me.rank == 1:
        yield me.isend(3, 8, tag=5)
    if fault == "receive" and me.rank < 3:
        yield me.irecv(3)
    if fault == "circle" and me.rank < 3:
        yield me.recv((me.rank + 1) % 3)
        yield me.send((me.rank - 1) % 3, 8)
    if fault == "order" and me.rank != 2:
        yield me.barrier()
    if fault == "size":
        yield me.allreduce(8 + (me.rank == 0))
    if fault == "barrier":
        yield me.recv(1) if me.rank == 0 else me.compute(0)
        yield me.barrier()
        yield me.send(0, 8) if me.rank == 1 else me.compute(0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("send", "ranks 1, 3: rank 1 sends 1 message with tag 5 that rank 3 never receives."),
        ("receive", "ranks 0-3: rank 0 waits for 1 message that rank 3 never sends; rank 1 waits"),
        ("circle", "ranks 0-2: rank 0 waits for rank 1; rank 1 waits for rank 2; rank 2 waits for rank 0."),
        ("order", "ranks 0-3: collective 1 is barrier at ranks 0, 1, 3; collective 1 is missing at rank 2."),
        ("size", "ranks 0-3: collective 1 is recursive-doubling allreduce of 9 bytes at rank 0; collective 1 is rec"),
        ("barrier", "ranks 0-3: rank 0 waits for rank 1; rank 1 waits for rank 0 in a collective;"),
    ],
)
def test_a_deadlock_names_its_ranks_even_beside_an_endless_job(fault, message):
    with pytest.raises(DeadlockError) as error:
        run("uniform:ranks=4,background=true", {"skeleton": faulty, "ranks": 4, "fault": fault}, alone=False)
    assert str(error.value).startswith(f"jobs.faulty: deadlock of {message}")


def test_storage_is_as_fast_as_the_links_of_its_nodes():
    one = run("storage:nodes=0,read=3200,write=6400,rounds=2", io_nodes=[8]).job("storage")
    assert one["io_time"] == one["runtime"] == pytest.approx(2 * NS * sum(one_way(0, 1, n) for n in (1, 100, 200, 1)))
    assert one["comm_time"] == 0
    result = run("storage:ranks=30,write=32000", io_nodes=2, placement="random-node")
    assert {node: flits for node, flits in enumerate(flits_by_link(result, "ejection")) if flits > 1} == {
        35: 15_000,
        71: 15_000,
    }
    assert 15_000 < result.job("storage")["runtime"] / NS < 15_500
    for count in (2, np.int64(2)):
        assert set(run("storage:write=1", io_nodes=count).ranks["node"].to_pylist()) == set(range(72)) - {35, 71}


def test_under_minimal_routing_jobs_in_groups_of_their_own_never_interfere():
    jobs = ["uniform:nodes=0-15,size=1K", "stencil:nodes=16-39,size=1K", "all-to-all:nodes=40-71"]
    together, each = run(*jobs), np.array([run(job).links["flits"].to_numpy() for job in jobs])
    assert np.count_nonzero(each, axis=0).max() == 1
    assert (each.sum(axis=0) == together.links["flits"].to_numpy()).all()
    assert together.jobs["comm_slowdown"].to_pylist() == pytest.approx([1] * 3, abs=0.01)
    assert run(*jobs, routing="valn").metrics["max_comm_slowdown"] > 1.03


def test_only_the_order_of_flits_that_arrive_together_couples_jobs_that_share_no_link(monkeypatch):
    def with_ties_by_channel(fabric, ranks, _):
        wheel = fabric.wheel
        places = places_of_events(wheel, (fabric.now * events.EVENT_KINDS + events.FLIT) % len(wheel.ends))
        wheel.chunks.words[places] = sorted(wheel.chunks.words[places], key=lambda word: word % 2**events.PLACE_BITS)
        return execution.advance(fabric, ranks, 1)

    jobs = ["uniform:nodes=0-15,size=1K,rounds=3", "uniform:nodes=16-39,size=1K,rounds=3"]
    coupled = run(*jobs, seed=1).ranks
    assert coupled["runtime"] != coupled["runtime_alone"]
    monkeypatch.setattr(running, "advance", with_ties_by_channel)
    apart = run(*jobs, seed=1).ranks
    assert apart["runtime"] == apart["runtime_alone"]


def test_a_light_job_beside_a_heavy_one_suffers_more_at_random_than_under_hybrid_placement():
    jobs = ["stencil:ranks=16,size=64,rounds=8", "uniform:ranks=56,size=4K,rounds=4"]
    for seed in range(3):
        scattered, hybrid = (run(*jobs, routing="ugaln", placement=way, seed=seed) for way in ("random-node", "hybrid"))
        assert hybrid.ranks["node"].to_pylist()[:16] == list(range(16))
        assert scattered.job("stencil")["comm_slowdown"] > 1.1 * hybrid.job("stencil")["comm_slowdown"]
    turned = run(jobs[0] + ",heavy=true", jobs[1] + ",heavy=false", placement="hybrid", alone=False)
    assert turned.ranks["node"].to_pylist()[16:] == list(range(56))
    assert math.isnan(turned.metrics["max_comm_slowdown"])


def test_the_patterns_send_where_they_say():
    def pairs(job):
        return Counter((source, target) for source, target, _ in messages(program_of(job)))

    assert sorted(b for a, b in pairs("stencil:grid=3x4x5") if a == 0) == [1, 2, 3, 9, 12, 48]
    assert pairs("stencil:ranks=60") == pairs("stencil:grid=3x4x5")
    assert set(pairs("many-to-many:ranks=24")) == {(a, b) for a in range(24) for b in range(a % 6, 24, 6) if a != b}
    assert {(a // 8, b // 8) for a, b in pairs("adversarial:ranks=20,shift=2")} == {(0, 2), (1, 0), (2, 1)}
    drawn = pairs("uniform:ranks=4,rounds=300")
    assert len(drawn) == 12
    assert all(a != b and abs(count - 400) < 70 for (a, b), count in drawn.items())


def test_the_applications_send_what_the_manual_says():
    def sizes(name, ranks, rank=0):
        return Counter(
            size for a, _, size in messages(program_of(f"{name}:ranks={ranks},scale=1", max_flits=1e12)) if a == rank
        )

    assert sizes("cosmoflow", 8) == {7_379_200 * 4 // 8: 14}
    assert sum(size * count for size, count in sizes("alexnet", 2).items()) == 4 * 61_100_840 + 4 * 4
    assert sizes("milc", 16) == {486 * 1024: 16, 8: 2 * 4}
    assert sizes("nekbone", 64, 21) == {144 * 144 * 8: 6, 144 * 8: 12, 8: 8 + 3 * 6}
    assert sizes("nekbone", 64) == {144 * 144 * 8: 3, 144 * 8: 3, 8: 1 + 3 * 6}
    assert messages(program_of("nekbone:grid=3X2")) == messages(program_of("nekbone:grid=3x2x1"))
    assert sizes("lammps", 64) == {2**17: 18, 8192: 6 + 13 * 3, 3 * 8192: 6, 48: 4 * 6, 8: 6}


@pytest.mark.parametrize("name", sorted(SKELETONS.keys() - {"matrix"}))
def test_every_skeleton_delivers_all_that_it_sends(name):
    job = {"skeleton": name, "ranks": 18, "rounds": 2, "scale": 0.0002}
    result = run(job, io_nodes=1, placement="random-router", routing="par")
    row, flits = result.job(name), sum(flits_by_link(result, "ejection"))
    assert 0 < max(row["messages"], row["bytes"] / 32) <= flits <= row["messages"] + row["bytes"] / 32


def test_jobs_without_a_size_share_the_machine_and_seeds_repeat():
    jobs = ["uniform:size=64", "uniform:size=64,ranks_per_node=2", "ping-pong:rounds=1", "broadcast:ranks=10"]
    first, again, other = (run(*jobs, placement="random-node", seed=seed) for seed in (1, 1, 2))
    assert first.jobs.select(["job", "ranks", "nodes"]).to_pydict() == {
        "job": ["uniform", "uniform-2", "ping-pong", "broadcast"],
        "ranks": [30, 60, 2, 10],
        "nodes": [30, 30, 2, 10],
    }
    assert first.ranks == again.ranks != other.ranks


@pytest.mark.parametrize(("default", "expected"), [(30, 30), (3e1, 30), (np.int64(30), 30), (None, 1)])
def test_a_skeleton_that_loops_itself_gets_its_own_default_of_rounds(default, expected):
    def looping(me, rounds=default):
        for _ in range(rounds):
            yield me.put(0, 8)

    assert len(program_of({"skeleton": looping, "ranks": 1}).size) == expected


def test_a_file_gives_its_skeletons_and_their_parameters(tmp_path):
    path = tmp_path / "Mine.py"
    path.write_text(
        "\ufeffdef one(me, N=1, work=0, rounds=3):\r\n"
        "    for turn in range(rounds):\r\n"
        "        yield me.compute(work)\r\n"
        "        yield me.put(1 - me.rank, len(range(N)) * turn)\r\n"
        "def _helper(me): yield me.barrier()\r\n"
    )
    row = run(f"{path}:ranks=2,n=1K,work=1ms").job("mine")
    assert (row["bytes"], row["runtime"]) == (2 * 3 * 1024, pytest.approx(3e-3, rel=1e-3))
    path.write_text(path.read_text().replace("_helper", "two"))
    assert run(f"{path}:ranks=2,function=two,rounds=5").job("two")["messages"] == 10
    with pytest.raises(InputError, match=r"function: .*Choose from: one, two"):
        run(str(path))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("yield me.send(4, 8)", "rank 0: .*mine.py, line 2: the target is 4, and must be a whole number from 0 to 3"),
        ("yield me.send(me.ranks / 2, 8)", "the target is 2.0"),
        ("yield me.send(1, -8)", "-8 is not an amount"),
        ("yield me.send(1, float('nan'))", "nan is not an amount"),
        ("yield me.isend(1, 8, tag=-1)", "the tag is -1"),
        ("yield me.compute(1e9)", "Times are seconds"),
        ("yield me.compute('soon')", "'soon' is not a time"),
        ("me.send(1, 8); yield me.barrier()", "line 2: send was called and not yielded"),
        ("yield me.barrier(); me.compute(1)", "compute was called and not yielded"),
        ("yield 5", "line 2: it yields 5, not a new operation"),
        ("yield me.barrier", "not a new operation"),
        ("yield", "it yields None, not a new operation"),
        ("sent = yield me.put(1, 8); yield me.wait(sent); yield me.wait([sent])", "each only once"),
        ("yield me.barrier([1, 2])", "without the caller, 0"),
        ("yield me.broadcast(8, 9)", "without the root, 9"),
        ("yield me.allreduce(8, 'rink')", "Did you mean 'ring'"),
        ("yield me.write(8)", "Set io_nodes"),
        ("yield me.compute(1 / (2 - me.rank))", "rank 2: .*line 2: ZeroDivisionError"),
        ("yield me.compute(1); raise SystemExit", "line 2: SystemExit"),
        ("yield (", "line 2: SyntaxError"),
        ("return 1", "has no skeleton"),
        ("while True: yield me.compute(0)", "limit of 100 operations for a rank"),
        ("for _ in range(90): yield me.alltoall(8)", "limit of 1,000 operations for a job"),
    ],
)
def test_mistakes_in_a_skeleton_name_their_place(tmp_path, monkeypatch, body, message):
    monkeypatch.setattr(matching, "MAX_RANK_OPERATIONS", 100)
    monkeypatch.setattr(recording, "MAX_OPERATIONS", 1000)
    (tmp_path / "mine.py").write_text(f"def mine(me):\n    {body}\n")
    with pytest.raises(InputError, match=f"jobs.mine.*{message}"):
        run(f"{tmp_path}/mine.py:ranks=4")


@pytest.mark.parametrize(
    ("jobs", "keys", "message"),
    [
        ([], {}, "jobs: "),
        (["stencl"], {}, "jobs.stencl.skeleton: .*Did you mean 'stencil'"),
        (["stencil:sise=4"], {}, "jobs.stencil.sise: unknown key. Did you mean 'size'"),
        (["stencil:size=big"], {}, "jobs.stencil.size: 'big' is not an amount"),
        (["stencil:ranks=8,grid=3x3"], {}, "a grid of 3x3 does not hold 8 ranks"),
        (["stencil:grid=3*3"], {}, "jobs.stencil.grid: .*such as 4x4x8"),
        (["nekbone:grid=2x2x2x2"], {}, "2x2x2x2 has 4 axes"),
        (["stencil:nodes=1,2"], {}, "Join nodes with +"),
        (["stencil:nodes=0-3", "milc:nodes=3+4"], {}, "jobs.milc.nodes: node 3 is already in jobs.stencil.nodes"),
        (["stencil:nodes=70-72"], {}, "there is no node 72"),
        (["stencil:nodes=0-3,ranks=5"], {}, "it lists 4, and 5 ranks take 5"),
        (["stencil:nodes=0-3,placement=hybrid"], {}, "Keep one of the two"),
        (["stencil:placement=randm-node"], {}, "Did you mean 'random-node'"),
        (["stencil:ranks=71", "milc"], {"io_nodes": 1}, "they need 72 nodes, and .* has 71"),
        (["stencil:name=a", "milc:name=A"], {}, "two jobs are called 'a'"),
        (["stencil:function=f"], {}, "function: it chooses among the skeletons of a Python file"),
        (["stencil:compute=1h,rounds=1000"], {}, "it would run for more than"),
        (["stencil"], {"load": 0.5}, "load: it belongs to synthetic traffic"),
        (["stencil"], {"io_nodes": -1}, "io_nodes: it is -1"),
        (["cosmoflow:scale=1"], {}, "they send 1.16e.09 flits"),
        (["adversarial:ranks=8"], {}, "leads back to the sender"),
        (["ping-pong:ranks=3"], {}, "an even number"),
        (["matrix"], {}, "jobs.matrix.sizes: this key is required"),
        (["absent.py"], {}, "absent.py cannot be read"),
        ([flow, {"skeleton": flow, "size": "many"}], {}, "jobs.flow-2.size: it is 'many', and must be a number"),
        ([lambda me: None], {}, "yields nothing"),
        ([lambda me, ranks: (yield)], {}, "a key of every job"),
    ],
)
def test_bad_keys(jobs, keys, message):
    with pytest.raises(InputError, match=message):
        run(*jobs, **keys)
