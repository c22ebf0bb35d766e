import functools
import json

import pytest

from sim_engine import generate_workload, read_workload

SWF = """; MaxProcs: 4
1 0 0 100 2 -1 -1 2 100 -1 1 -1 1 1 1 -1 -1 -1
2 10 90 50 4 -1 -1 4 50 -1 1 -1 1 1 1 -1 -1 -1
3 20 0 4 1 -1 -1 1 -1 -1 1 -1 1 1 1 -1 -1 -1
4 30 0 0 1 -1 -1 1 10 -1 1 -1 1 1 1 -1 -1 -1
"""
CSV = """submit,took,size,limit,user_name,partition,gpus
0,100,2,200,ada,<script>x</script>,0
90000,50,4,60,grace,=1+1,2
900000,50,1,60,grace,\x1b[31mred,1
"""


@pytest.fixture
def trace(schedlab, tmp_path):
    (tmp_path / "log.swf").write_text(SWF)
    (tmp_path / "log.csv").write_text(CSV)
    return functools.partial(schedlab, "trace")


def test_inspect_prints_one_json_object(trace):
    output = trace("inspect", "log.swf", "--json")
    found = json.loads(output.out, parse_constant=pytest.fail)
    assert (found["jobs_read"], found["jobs_simulated"], found["set_aside"]) == (4, 3, {"no_runtime": 1})
    assert (found["limits"]["jobs"], found["recorded"]["waits"]["max"]) == (2, 90)
    assert "request no time" in found["warnings"][0]
    assert "request no time" in output.err
    smaller = json.loads(trace("inspect", "log.swf", "--json", "--machine-size=2").out)
    assert smaller["set_aside"] == {"no_runtime": 1, "larger_than_machine": 1}


def test_inspect_says_what_the_log_cannot_tell(trace):
    text = trace("inspect", "log.csv", "--map=runtime=took").out
    assert all(part in text for part in ("gives no date", "records no waits", "needs the column memory", "user-2"))
    assert "grace" not in text
    assert "\x1b" not in text
    assert "grace" in trace("inspect", "log.csv", "--map=runtime=took", "--user-names").out
    assert "generated (synthetic)" in trace("inspect", "generated").out


@pytest.mark.slow
def test_the_page_keeps_names_as_text_and_replaces_another_only_by_force(trace, tmp_path):
    out = tmp_path / "out"
    assert json.loads(trace("inspect", "log.csv", "--map=runtime=took", "--out=out", "--json").out)["jobs_read"] == 3
    page = (out / "report.html").read_text()
    assert page.count("data:image/png") == len(list(out.glob("figures/*.png"))) == 6
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "'=1+1" in (out / "tables/partitions.csv").read_text()
    assert "grace" not in (out / "tables/users.csv").read_text()

    (tmp_path / "one.swf").write_text("1 5 -1 100 1 -1 -1 1 -1 -1 1 -1 1 1 1 -1 -1 -1")
    (out / "figures/mine.png").write_text("mine")
    assert "--force" in trace("inspect", "one.swf", "--out=out", status=2).err
    assert (out / "report.html").read_text() == page
    assert "all at once" in trace("inspect", "one.swf", "--out=out", "--force").out
    assert sorted(path.stem for path in out.glob("figures/*.png")) == ["classes", "mine", "sizes"]


def test_a_file_is_not_taken_for_the_folder(trace, tmp_path):
    assert "cannot be written" in trace("inspect", "log.csv", "--map=runtime=took", "--out=log.swf", status=2).err
    assert (tmp_path / "log.swf").read_text() == SWF


@pytest.mark.parametrize("name", ["fit.swf", "fit.parquet"])
def test_generate_writes_a_synthetic_log_and_shows_how_close_it_is(trace, name):
    text = trace("generate", "generated", name, "--jobs=3000", "--load=0.5", "--seed=2").out
    fitted = read_workload(name)
    assert (len(fitted), fitted.machine_size, fitted.load) == (3000, 256, pytest.approx(0.5))
    assert fitted.synthetic
    assert set(fitted.size) <= set(generate_workload().size)
    assert all(part in text for part in ("3,000 synthetic jobs", "run time", "hour of day", "0.800", "0.500"))


def test_generate_overwrites_only_by_force_and_never_its_log(trace, tmp_path):
    (tmp_path / "old.swf").write_text("old")
    assert "--force" in trace("generate", "log.swf", "old.swf", status=2).err
    assert "is an input" in trace("generate", "log.swf", "./log.swf", "--force", status=2).err
    assert "jobs is 0" in trace("generate", "log.swf", "old.swf", "--force", "--jobs=0", status=2).err
    assert [(tmp_path / name).read_text() for name in ("old.swf", "log.swf")] == ["old", SWF]
    trace("generate", "log.swf", "old.swf", "--force")
    assert len(read_workload("old.swf")) == 3


def test_forecast_prints_one_json_object(trace):
    options = ["--machine-size=4", "--map=runtime=took", "--map=io_fraction=gpus", "--until=1d", "--period=24"]
    found = json.loads(trace("forecast", "log.csv", *options, "--horizon=2", "--policy=sjf", "--json").out)
    assert (found["version"], found["policy"], found["until"]) == (1, "sjf", 86_400)
    assert [user["name"] for user in found["users"]] == ["user-2"]
    assert found["clusters"] == [{"share": 1, "size": 2, "runtime": pytest.approx(100), "io_fraction": 0}]
    assert [(score["horizon"], score["origins"]) for score in found["series"]["work"]] == [(2, 0)]


def test_forecast_takes_a_policy_file(trace, tmp_path):
    (tmp_path / "mine.py").write_text("from policies import order\n@order(compiled=False)\ndef mine(job): return 0\n")
    found = json.loads(trace("forecast", "log.swf", "--plugin=mine.py", "--set=order=mine", "--json").out)
    assert found["settings"]["order"] == "mine"


def test_forecast_shows_names_only_if_asked(trace):
    command = ["forecast", "log.csv", "--machine-size=4", "--map=runtime=took"]
    hidden = trace(*command).out
    assert "grace" not in hidden
    assert "Errors need 336 hours more than the horizon" in hidden
    assert "grace" in trace(*command, "--user-names").out
    assert "The log names no users" in trace("forecast", "log.swf").out
    assert "period is 5" in trace(*command, "--period=5", status=2).err
