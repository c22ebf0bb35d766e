"""What the dump's awk programs keep and remove, under every awk that is installed."""

import random
import re
import shutil
import subprocess
from datetime import datetime, timedelta
from importlib.resources import files

import pytest

from policies.slurm.conf import parse_conf
from policies.slurm.site import read_slurm
from tests.support.system import LONG, run

pytestmark = pytest.mark.slow

MARK = "@5f3a@"
FIELDS = "JobIDRaw,User,Submit,Partition,Constraints,JobName,SubmitLine"
AWKS = [awk for awk in ("awk", "mawk", "gawk", "original-awk", "busybox awk") if shutil.which(awk.split()[0])]

SCHEDULING = [
    *("-t 10", "-t1-12:00:00", "--time=5", "-N2-4", "-n 8", "--ntasks-per-node 4", "-c4", "--mem=4G", "--mem 0", "-H"),
    *("--dependency=afterok:12:13_4,afterany:9+30", "-d singleton", "--depend=aftercorr:7?afternotok:8", "--nice=-5"),
    *("--array=1-99:2%8", "-a 1,3", "-p cpu,short", "--part=short", "-C intel|amd", "--constraint=[intel*2&amd*1]"),
    *("--gres=gpu:a100:2", "-G 4", "-L solver:2", "--exclusive", "--exclusive=user", "--nice", "-w n[1-3],n12"),
    *("--begin=now+2hours", "-b 2026-03-01T08:00:00", "--tres-per-task=gres/gpu:1", "--no-requeue", "-s"),
]
FREE_TEXT = "--comment -J --job-name -o -e --chdir -D --export --mail-user --wckey --container --extra --bb".split()  # noqa: SIM905


def part(name):
    return files("orchestrator.dump").joinpath(name).read_text()


@pytest.fixture(params=AWKS[1:] or AWKS)
def awk(request):
    return request.param.split()


@pytest.fixture
def filtered(awk, tmp_path):
    """The fields that jobs.awk makes of rows, or of submit lines."""
    (tmp_path / "settings").write_text("NodeName=n[1-20] Gres=gpu:a100:4 Features=intel,amd\nLicenses=solver:4\nshort")

    def call(rows, cut=0):
        rows = [("1", "ann", "T", "cpu", "", "", row) if isinstance(row, str) else row for row in rows]
        text = "".join(MARK.join(row) + MARK + "\n" for row in rows).encode()
        done = subprocess.run(
            [shutil.which(awk[0]), *awk[1:], "-v", f"mark={MARK}", "-v", f"fields={FIELDS}"]  # noqa: RUF005
            + [part("submit_line.awk") + part("jobs.awk")],
            input=text[: len(text) - cut],
            capture_output=True,
            env={"SETTINGS": str(tmp_path / "settings"), "LC_ALL": "C"},
        )
        assert done.returncode == bool(cut), done.stderr
        return [line.split("|", 9)[3:] for line in done.stdout.decode().split("\n")[:-1]]

    return call


def test_a_submit_line_keeps_its_scheduling_options_and_ends_before_the_script(filtered):
    cases = {
        "/usr/bin/sbatch -t 5 job.sh -p hunter --mem=9": "sbatch -t 5",
        "sbatch -p other --wrap srun -n 4 a.out": "sbatch -p other",
        "sbatch --wra=x -n 4": "sbatch",
        "sbatch --comment a b -n 4": "sbatch",
        "sbatch --comment mysql -p123456 -A hunter2 -C a1b2c3 -n 4 job.sh": "sbatch -n 4",
        "sbatch -o  job.sh -n 4": "sbatch",  # an empty argument
        "sbatch -J name -o out -d afterok:3 --export=ALL,KEY=x -p cpu job.sh": "sbatch -d afterok:3 -p cpu",
        "sbatch --container-image=/home/ann/x.sqsh -c 2 --unknown job.sh -n 4": "sbatch -c 2",
        "sbatch -vHn4 -w ./hosts -x /home/ann/hosts -F nodes -c2": "sbatch -H -n4 -c2",
        "sbatch -n 1 : -n 8 job.sh : -n 9": "sbatch -n 1 : -n 8",
        "sbatch -t 5 -- -n": "sbatch -t 5",
        "sbatch -t": "sbatch",
        "srun --pty -N1 bash -c 5": "srun -N1",
        "/home/ann/submit.py -n 4": "",
        "": "",
    }
    assert dict(zip(cases, (row[-1] for row in filtered(cases)), strict=True)) == cases


def test_random_command_lines_keep_every_option_and_no_secret(filtered):
    draw = random.Random(1)
    harmless = [
        "SECRET",
        "/home/SECRET/x",
        "A=SECRET,B",
        "SECRET|1",
        "SECRET\n2|x|",
        "-pSECRET",
        "\tSECRETé\r",
        "$(SECRET)",
    ]
    spaced = [*harmless, *FREE_TEXT, "", "\n", "-p", "-A", "-C", "-d", "--gres", "--begin", "--exclusive=SECRET", ":"]
    spaced += ["--qos=SECRET", "--dependency=afterSECRET:1", "-L", "--wrap", "-n", "--", "-H", "--nice=SECRET"]

    def text(has_spaces):
        return " ".join(draw.choices(spaced, k=draw.randint(1, 6))) if has_spaces else draw.choice(harmless)

    lines, wanted = [], []
    for number in range(100_000 if LONG else 2000):
        has_spaces, words, kept, sure = number % 2, ["sbatch"], ["sbatch"], None
        for _ in range(draw.randint(0, 7)):
            if draw.random() < 0.6:
                words.append(draw.choice(SCHEDULING))
                kept.append(words[-1])
            else:
                option, sure = draw.choice(FREE_TEXT), sure or len(kept)
                words.append(option + draw.choice([" ", "=" if option.startswith("--") else " "]) + text(has_spaces))
        lines.append(" ".join([*words, draw.choice(["SECRET.sh", "--wrap", "--wrap=SECRET"]), text(True)]))
        wanted.append((" ".join(kept[:sure] if has_spaces else kept), has_spaces and sure))
    for line, (start, may_go_on), row in zip(lines, wanted, filtered(lines), strict=True):
        assert "secret" not in "".join(row).lower(), line
        assert row[-1].startswith(start) if may_go_on else row[-1] == start, line


def test_job_names_become_numbers_that_are_equal_only_within_one_user(filtered):
    jobs = [("ann", "x|y\n\nz"), ("ann", "x"), ("bob", "x"), ("ann", "x|y\n\nz"), ("ann", "x|y\n\nw")]
    rows = filtered([("1", user, "T", "cpu", "a\nb", name, "sbatch") for user, name in jobs])
    assert [row[4:] for row in rows] == [["a b", name, "sbatch"] for name in ("j1", "j2", "j3", "j1", "j4")]


def test_a_record_that_is_cut_off_is_an_error(filtered):
    assert len(filtered(["sbatch -n 1", "sbatch -n 2 secret"], cut=9)) == 1


def copy_conf(awk, folder, texts, status=0):
    for name, text in texts.items():
        (folder / "e t'c" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "e t'c" / name).write_text(text)
    (stage := folder / "stage").mkdir()
    variables = [f"SOURCE={folder}/e t'c/slurm.conf", f"STAGE={stage}", "CLUSTER=alpha", "LC_ALL=C"]
    run("env", *variables, *awk, part("conf.awk"), status=status)
    return stage


def test_includes_are_copied_so_that_the_reader_finds_them_and_secrets_are_not(awk, tmp_path):
    (tmp_path / "nodes.conf").write_text("NodeName=far CPUs=1\n")
    conf = f"""\ufeffClusterName = Alpha # SECRET\r
#AccountingStoragePass=SECRET
accountingstoragepass = "a SECRET" PriorityWeightAge=7
JobCompLoc=https://ann:SECRET@example.org
AuthAltParameters=jwt_key=SECRET
SlurmctldParameters=a,token=SECRET
Prolog=/home/SECRET/prolog
DefaultStoragePass=\\
  SECRET
PriorityWeightTRES=License/token=5,\\
GRES/gpu=2
DownNodes=a1 Reason="SECRET broke it" State=DOWN
INCLUDE %c/main.conf
Include {tmp_path}/nodes.conf
Include none/*.conf
"""
    texts = {
        "slurm.conf": conf,
        "alpha/main.conf": "Include more/*.conf\nPartitionName=p Nodes=ALL # SECRET",
        "alpha/more/nodes.conf": "NodeName=a1 CPUs=2 Comment=SECRET",
        "alpha/more/slurm.conf": "NodeName=a2 CPUs=4\nInclude ../../qos.txt",
        "qos.txt": "NodeName=a3 CPUs=8",
        "gres.conf": "Include devices",
        "devices": "Name=gpu File=/dev/nvidia[0-3] # SECRET",
    }
    stage = copy_conf(awk, tmp_path, texts)
    shutil.rmtree(tmp_path / "e t'c")
    (tmp_path / "nodes.conf").unlink()
    copied = parse_conf(stage / "slurm.conf")
    assert [node["nodename"].text for node in copied.records["nodename"]] == ["a1", "a2", "a3", "far"]
    assert {key: value.text for key, value in copied.settings.items()} == {
        "clustername": "Alpha",
        "priorityweightage": "7",
        "priorityweighttres": "License/token=5,GRES/gpu=2",
    }
    assert copied.settings["priorityweightage"].where.endswith("line 3")
    assert copied.records["downnodes"][0]["state"].text == "DOWN"
    assert (stage / "devices").read_text() == "Name=gpu File=/dev/nvidia[0-3]\n"
    assert not (stage / "qos.txt").exists()
    assert not any("SECRET" in path.read_text() for path in stage.iterdir())


@pytest.mark.parametrize("line", ["Include gone.conf", "ClusterName=beta", "Include ./slurm.conf"])
def test_a_conf_that_does_not_describe_the_whole_cluster_is_rejected(tmp_path, line):
    copy_conf(["awk"], tmp_path, {"slurm.conf": f"NodeName=a\nPartitionName=p\n{line}"}, status=3)


def test_the_shell_counts_dates_as_python_does():
    draw = random.Random(2)
    times = [datetime(2000, 1, 1) + timedelta(seconds=draw.randrange(2**32)) for _ in range(40)]
    times += [datetime(2024, 2, 28, 23, 9, 8), datetime(2100, 2, 28, 12), datetime(2025, 12, 31, 8)]
    loop = 'for text; do seconds=$(seconds_of "$text") && date_of $((seconds + 90000)) || echo no; done'
    wrong = ["2025-02-29T00:00:00", "2025-13-01T00:00:00", "2025-00-10T00:00:00", "2025-01-01T24:00:00", "soon"]
    printed = run("sh", "-c", part("basics.sh") + loop, "sh", *(time.isoformat() for time in times), *wrong).stdout
    assert printed.split() == [(time + timedelta(seconds=90000)).isoformat() for time in times] + ["no"] * len(wrong)


def test_public_confs_describe_the_same_site_after_filtering(data, tmp_path):
    confs = [*data.glob("sites/confs/*.conf"), *data.glob("sites/*/slurm.conf")]
    if not confs:
        pytest.skip("needs sites/ in SCHEDLAB_DATA")
    for number, path in enumerate(confs):
        text = re.sub(r"(?im)^\s*(include\s|clustername\s*=).*", "", path.read_text())
        stage = copy_conf(["awk"], tmp_path / str(number), {"slurm.conf": text})
        copied, original = read_slurm(stage / "slurm.conf"), read_slurm(stage.parent / "e t'c/slurm.conf")
        assert (copied.machine, copied.settings) == (original.machine, original.settings), path.name
