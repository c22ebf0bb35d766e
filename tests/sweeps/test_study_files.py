import re
from pathlib import Path

import pytest

from sim_engine import InputError
from sim_engine.base.documents import parse_assignments
from sim_engine.logs.catalogue import CATALOGUE
from sweeps.kinds.whatif.schema import WhatIfStudy
from sweeps.loading import load_plan

CONF = Path(__file__).parents[2] / "conf"
TINY = "workloads: {generate: {jobs: 100, users: 1}}\n"
SWF = "; MaxProcs: 4\n" + "".join(f"{i} {i * 100} 0 50 1 -1 -1 1 60 -1 1 {i % 2} 1 1 1 -1 -1 -1\n" for i in range(20))


@pytest.fixture
def load(tmp_path):
    def load(text, *assignments, **options):
        path = tmp_path / "s.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_plan(path, parse_assignments(assignments), **options)

    return load


@pytest.mark.parametrize("path", sorted(CONF.glob("*.yaml")), ids=lambda path: path.name)
@pytest.mark.slow
def test_shipped_studies_load(path, request):
    if re.search(rf"^[^#\n]*({'|'.join(CATALOGUE)}|comm/)", path.read_text(), re.MULTILINE):
        request.getfixturevalue("data")
    plan = load_plan(path)
    compared = plan.study.changes if plan.study.kind == WhatIfStudy.kind else plan.study.baselines
    assert plan.trials > 1 or plan.study.agent_training or len(compared) > 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("serch: {}", "line 2: serch: unknown key. Did you mean 'search'"),
        ("search:\n  trails: 5", "line 3: search.trails: unknown key. Did you mean 'trials'"),
        ("search: {trials: many}", "search.trials: the value is 'many'"),
        ("search: {trials: yes}", "search.trials: it is true"),
        ("search: {trials: 2000000}", "less than or equal to 1000000"),
        ("search: {sampler: nsga}", "'nsga2'"),
        ("search: fast", "search: the value is 'fast', but it should be keys with values"),
        ("search: {sampler: qmc, backend: rustuna}", "search.backend: Rustuna has no qmc"),
        ("search: {prune: {windows: 1}}", "search.prune.windows: it must be below"),
        ("version: 2", "reads version 1, not 2"),
        ("seed: 1\nseed: 2", "line 3: the key 'seed' appears twice"),
        ("seed: 1\nSeed: 2", "twice, in different letter case"),
        ("search:\n\ttrials: 5", "line 3: .*not tabs"),
        ("seed: !!python/object/apply:os.getpid []", "line 2: this is not valid YAML"),
        ("seed: " + "[" * 5000, "nests deeper"),
        (
            "a: &a [x,x,x,x,x,x,x,x,x]\n"
            + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)),
            "aliases expanded",
        ),
        ("a: &a [*a]", "aliases expanded"),
        ("periods: {window: 3 weeks}", "periods.window: '3 weeks' is not a duration"),
        ("periods: {window: 0.01s}", "periods.window: .* over 10,000 segments"),
        ("limits: {memory: lots}", "limits.memory: 'lots' is not an amount"),
        ("limits: {memory: 0.5M}", "limits.memory: '0.5M' is less than 1M"),
        ("limits: {memory: 1.2.3G}", "limits.memory: '1.2.3G' is not an amount"),
        (
            "constraints: {metric: peak_watts, max: 300W}\npower: {node_watts: 9}",
            "constraints.0.max: '300W' .* number of W",
        ),
        ("constraints: {metric: max_wait, max: 2h, relative_to: easy}", "constraints.0.max: '2h' .* is a multiple"),
        ("space: {power.node_watts: {low: 200W, high: 300W}}", "space.power.node_watts.low: '200W' reads as a dur"),
        ("space: {io.bandwidth: {low: 1000, high: 500M}}", "space.io.bandwidth.high: '500M' reads as a duration"),
        ("objectives: [mean_wiat]", "objectives.0.metric: there is no metric 'mean_wiat'. Did you mean 'mean_wait'"),
        ("objectives: [mean_wait, mean_wait]", "appears twice"),
        ("objectives: [user_fairness]", "objectives.0: user_fairness needs the column 'user'"),
        ("constraints: {metric: max_wait}", "give 'min', 'max' or both"),
        ("constraints: {metric: max_wait, max: 2, relative_to: eazy}", "relative_to: .*Did you mean 'easy'"),
        ("baselines: [easy, fifo]", "baselines.1: there is no policy 'fifo'"),
        ("baselines: [easy, easy]", "two baselines are called 'easy'"),
        ("policy: mine.py", "under 'plugins'"),
        ("plugins: [gone.py]", "plugins.0: the policy file .*gone.py cannot be read"),
        ("policy:\n  order: weighted\n  order.wiat: 1", "line 4: policy.order.wiat: .*Did you mean 'wait'"),
        ("space:\n  order: [sjf, sfj]", "line 3: space.order: there is no order 'sfj'"),
        ("space:\n  ordr: [sjf]", "line 3: space.ordr: .*Did you mean 'order'"),
        ("space:\n  order: [sjf, sjf]", "a choice appears twice"),
        ("space:\n  backfill.depth: {low: 0, high: 3}", "line 3: space.backfill.depth: .*at least 1"),
        ("space:\n  backfill.depth: {low: 3, high: 1}", r"low \(3\) must be below high"),
        ("space:\n  backfill.depth: {low: 1, hihg: 3}", "Did you mean 'high'"),
        ("space:\n  backfill.depth: {low: 1, high: 3, step: 0.5}", "must be whole"),
        ("space:\n  backfill: [easy, none]\n  backfill.depth: [1, 2]", "line 4: .*say which with 'when'"),
        ("space:\n  backfill.depth: {choices: [1], when: {backfill: easy}}", "must be a list of choices above"),
        ("space:\n  backfill: [easy]\n  backfill.depth: {choices: [1], when: {backfill: eas}}", "is never 'eas'"),
        ("policy: {order: size**a}", "order.a has no value"),
        ("policy: {order: size**a}\nspace: {order.a: {low: 0, high: 1}}\nsearch: {sampler: grid}", "needs 'points'"),
        ("space: {backfill.depth: {low: 1, high: 1e12}}\nsearch: {sampler: grid}", "over 1,000,000 points"),
    ],
    ids=lambda value: value[:25],
)
def test_a_mistake_names_its_key(load, text, words):
    with pytest.raises(InputError, match=rf"s\.yaml.*{words}"):
        load(TINY + text)


@pytest.mark.parametrize("text", ["", "just words", "- a\n- b", b"\x89PNG\x00\x01", "#" * (2 << 20)], ids=range(5))
def test_files_that_are_not_studies(load, text):
    with pytest.raises(InputError, match=r"s\.yaml"):
        load(text)


def test_files_as_people_save_them(load):
    text = (CONF / "quickstart.yaml").read_text().replace("20000", "200")
    shouting = re.sub(r"(?m)^\w+:|nsga2|max_wait", lambda match: match[0].upper(), text)
    others = [text.replace("\n", "\r\n"), "\ufeff" + text, text.encode("utf-16"), shouting, text + "limits:\n"]
    assert {load(other).fingerprint for other in others} == {load(text).fingerprint}


def test_paths_count_from_the_study_file_and_loads_multiply_workloads(load, tmp_path):
    (tmp_path / "log.swf").write_text(SWF)
    plan = load("workloads: [log.swf, {trace: log.swf, name: busy, load: [0.5, 0.9]}]\nmachine: {size: 2}")
    assert [workload.name for workload in plan.workloads] == ["log.swf", "busy@0.5", "busy@0.9"]
    assert [round(workload.load, 2) for workload in plan.workloads] == [0.26, 0.5, 0.9]
    assert [workload.name for workload in load(TINY, trace=str(tmp_path / "log.swf")).workloads] == ["log.swf"]


def test_changes_from_the_command_line(load):
    text = TINY + "policy: {order: weighted, order.size: 1}\nspace: {backfill.depth: {low: 1, high: 2}}"
    study = load(text, "search.trials=7", "space.backfill.depth.high=5", "workloads.generate.jobs=50").study
    assert (study.search.trials, study.space["backfill.depth"].high, study.workloads[0].generate.jobs) == (7, 5, 50)
    assert load(text, "policy.order=-wait * size").study.policy == {"order": "-wait * size"}
    assert list(load(text, "space.backfill.depth=null", "space.order.wait=[1, 2]").study.space) == ["order.wait"]
    with pytest.raises(InputError, match=r"as changed on the command line: search.trails: unknown key"):
        load(text, "search.trails=7")
    with pytest.raises(InputError, match="KEY=VALUE"):
        load(text, "search.trials")


def test_the_command_line_reaches_into_shorthands_and_dimensions(load):
    assert load(TINY, "workloads.0.load=0.9").study.workloads[0].load == (0.9,)
    text = TINY + "space: {order: {choices: [sjf]}, backfill.depth: {low: 1, high: 9, step: 4}}"
    space = load(text, "space.backfill.depth.step=null", "SPACE.order.choices=[sjf, fcfs]").study.space
    assert (space["backfill.depth"].step, space["order"].choices) == (None, ("sjf", "fcfs"))


def test_bounds_on_times_may_be_durations(load):
    space = "space: {order.a: {low: 30m, high: 1W}, checkpoint.interval: {low: 10M, high: 2h}}\n"
    text = "policy: {order: wait / a}\nfailures: {node_mtbf: 1y}\nconstraints: {metric: max_wait, max: 90M}\n"
    study = load(TINY + space + text).study
    assert [(item.low, item.high) for item in study.space.values()] == [(1800, 604_800), (600, 7200)]
    assert study.constraints[0].max == 5400


def test_windows_cover_each_job_once_and_training_sees_no_held_out_job(load):
    periods = "periods: {train: 0.7, window: 2d, warmup: 3d, cooldown: 5d}"
    plan = load(f"workloads: {{generate: {{jobs: 3000}}}}\n{periods}\nensemble: {{verdict: 0}}")
    (workload,), measured = plan.workloads, []
    for number, scenario in enumerate(plan.scenarios):
        window = plan.segment(number)
        measured += window.jobs["job_id"].to_pylist()[window.measured]
        assert (window.submit[window.measured][-1] < workload.time_at(0.7)) == (scenario.period == "train")
        assert scenario.period == "held_out" or window.submit[-1] < workload.time_at(0.7)
    assert measured == workload.jobs["job_id"].to_pylist()
    assert len(plan.in_period("train")) > 3


def test_the_fingerprint_follows_what_decides_results(load):
    same = ["search.trials=9", "name=x", "tracking.trials=all", "limits.timeout=5", "periods.train=0.6"]
    assert len({load(TINY, change).fingerprint for change in same}) == 1
    other = ["name=x", "seed=1", "workloads.generate.seed=1", "search.in_flight=3", "policy.order=sjf"]
    assert len({load(TINY, change).fingerprint for change in other}) == len(other)


def test_a_leading_zero_does_not_make_a_number_octal(load):
    study = load(TINY + "\nname: 01234\nseed: 010").study
    assert (study.name, study.seed) == ("01234", 10)
