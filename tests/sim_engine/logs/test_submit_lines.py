"""The options in SubmitLine, and the columns that come from them."""

import random

import pyarrow as pa
import pytest

from sim_engine.logs.formats.submit_lines import SubmitLines
from tests.support.dumps import column, dump

VALUES = {"ntasks": "n", "partition": "p", "dependency": "d", "constraint": "C", "gres": None, "nodes": "N"}
SWITCHES = {"hold": "H", "oversubscribe": "s", "contiguous": None}
NOISE = ["-t 5", "--time=1:00", "--output out", "-v", "--parsable", "-Q", "--comment a=b", "--mem-bind local", "-o "]


def spelt(draw, name, value):
    letter = VALUES[name]
    ways = [f"--{name}={value}", f"--{name} {value}", *([f"--{name[:5]}={value}"] * (len(name) > 6))]
    return draw.choice(ways + ([f"-{letter}{value}", f"-{letter} {value}", f"-v{letter}{value}"] if letter else []))


def test_lines_give_back_the_options_that_they_were_made_of():
    draw, lines, meant = random.Random(1), [], []
    for _ in range(2000):
        options, words = {}, [draw.choice(["sbatch", "/opt/slurm/bin/srun", "salloc"])]
        for name in draw.choices([*VALUES, *SWITCHES, None, None], k=draw.randint(0, 6)):
            if name in VALUES:
                options[name] = draw.choice(["4", "a,b", "afterok:1", "x=y|\xe9"])
                words.append(spelt(draw, name, options[name]))
            elif name:
                options[name] = ""
                words.append(draw.choice([f"--{name}", f"-{SWITCHES[name] or '-' + name}"]))
            else:
                words += [draw.choice(NOISE), "--requeue"]
        words.append(draw.choice(["", "job.sh -n 9 --hold", "--wrap a -p x", "--wrap=a -H", "--wra a -N3", ": -n7 x"]))
        lines.append(" ".join(words))
        meant.append(options)
    parsed = SubmitLines(pa.array(lines))
    for name in (*VALUES, *SWITCHES):
        assert parsed.has(name).tolist() == [name in options for options in meant]
        assert parsed.text(name).to_pylist() == [options.get(name, "") for options in meant]


@pytest.mark.filterwarnings("error")
def test_any_line_is_read(read):
    words = "-n -N -c -G -L -C -d -a -W -x -- - --gres --gpus-per-task --tres-per-task --nice --exclusive --mem --hold"
    pieces = [
        *words.split(),
        *"=:,_[]%*?+- 019²\xe9",
        " ",
        " ",
        "gpu",
        "nvme",
        "afterok",
        "aftercorr",
        "singleton",
        "9" * 30,
    ]
    draw = random.Random(2)
    lines = ["sbatch " + "".join(draw.choices(pieces, k=draw.randint(0, 9))) for _ in range(3000)]
    rows = [
        {"JobID": f"{n // 3 + 1}_{n % 3}" if n % 2 else n + 5000, "SubmitLine": line} for n, line in enumerate(lines)
    ]
    workload = read(dump(*rows, NNodes=2, JobName="x"), whole_queue=True)
    assert (len(workload), workload.set_aside) == (3000, {})
    cores = workload.amounts("task_cores")
    assert not (workload.size % cores.clip(1)).any()
    assert cores[workload.flags("any_nodes")].all()


def tres(cpus, nodes, megabytes):
    return f"cpu={cpus},mem={megabytes}M,node={nodes}"


@pytest.mark.parametrize(
    ("line", "asked", "given", "expected"),
    [
        ("-n 20", (20, 1, 200), (20, 3, 200), (1, True)),
        ("-n6 -c2", (12, 1, 120), (12, 2, 120), (2, True)),
        ("-n6", (12, 1, 120), (12, 1, 120), (2, True)),  # the script has -c2
        ("-N1-3 -n3", (3, 1, 30), (3, 1, 30), (1, True)),
        ("-N2-2 -n8", (8, 2, 80), (8, 2, 80), (1, False)),
        ("-n8", (8, 2, 80), (8, 2, 80), (1, False)),  # the script has -N2
        ("-N1 -n8", (8, 1, 80), (8, 1, 80), (0, False)),
        ("-n1 -c8", (8, 1, 80), (8, 1, 80), (0, False)),
        ("-n32 --ntasks-per-node=16", (32, 2, 80), (32, 2, 80), (0, False)),
        ("-n 12 --mem=100", (12, 1, 100), (12, 1, 100), (0, False)),
        ("-n 12", (12, 1, 100), (12, 2, 200), (1, False)),  # the script has --mem
        ("-n 12 --gres=gpu:1", (12, 1, 120), (12, 2, 120), (1, False)),
        ("-n 12 --gres=nvme:1", (12, 1, 120), (12, 2, 120), (1, False)),
        ("-n 12 --exclusive", (12, 1, 120), (16, 2, 160), (0, False)),
        ("", (3, 1, 30), (24, 3, 240), (0, False)),  # it got whole nodes
        ("", (20, 3, 200), (20, 3, 200), (1, False)),
        ("-c4", (20, 3, 200), (20, 3, 200), (4, False)),
        ("", (20, 1, 200), (20, 3, 200), (1, True)),
        ("", (12, 1, 120), (12, 2, 120), (6, True)),
        ("", (12, 2, 120), (12, 2, 120), (0, False)),
    ],
)
def test_how_a_job_may_be_spread(read, line, asked, given, expected):
    fields = {"NCPUS": given[0], "ReqTRES": tres(*asked), "AllocTRES": tres(*given)}
    workload = read(dump(fields | ({"SubmitLine": f"sbatch {line} job.sh"} if line else {})))
    assert (workload.amounts("task_cores")[0], workload.flags("any_nodes")[0]) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"AllocTRES": "gres/NVMe:fast=2,gres/nvme=3,gres/gpumem=9G"}, {"gres_nvme": 3}),
        ({"AllocTRES": "gres/nvme:a=2,gres/nvme:b=2,gres/tmp=2K"}, {"gres_nvme": 4, "gres_tmp": 2048}),
        ({"AllocTRES": "cpu=8,gres/nvme=2,mem=8M", "ReqTRES": "cpu=1"}, {"memory": 2**23}),  # it came with the node
        ({"ReqGRES": "mic:2,gpu:k80:1"}, {"gres_mic": 2, "gpus": 1, "gpu_type": "k80"}),
        ({"AllocTRES": "gres/gpu:v100=1,gres/gpu=1", "ReqTRES": "gres/gpu=1"}, {"gpus": 1}),
        ({"SubmitLine": "sbatch --gres=fpga:x:2,gres/tmp:1k,mic"}, {"gres_fpga": 4, "gres_tmp": 2048, "gres_mic": 2}),
        ({"SubmitLine": "sbatch --gres=none"}, {}),
        ({"SubmitLine": "sbatch -n3 --tres-per-task=cpu=2,gres/gpu:h100=1 --mem=1"}, {"gpus": 3, "gpu_type": "h100"}),
        ({"SubmitLine": "sbatch -L A:2,b@db", "AllocTRES": "license/a=5"}, {"license_a": 5, "license_b@db": 1}),
        ({"SubmitLine": "sbatch --nice -C a", "Constraints": "a&b"}, {"nice": 100, "constraint": "a&b"}),
        ({"SubmitLine": "srun -W 5 --nice=-3 -C [a*2|b] x"}, {"nice": -3, "constraint": "[a*2|b]"}),
        ({"Constraints": "a|b|c", "SubmitLine": "/bin/sbatch --exclusive"}, {"constraint": "a|b|c", "exclusive": True}),
        ({"Constraints": "1080|2080", "Priority": 7, "Reason": "None", "SubmitLine": ""}, {"constraint": "1080|2080"}),
        ({"Constraints": "ib", "SubmitLine": "sbatch --prefer=ib --exclusive=user"}, {}),
        ({"JobID": "1+1", "SubmitLine": "sbatch -G1 : -C ib job.sh"}, {"constraint": "ib"}),
        ({"gres_nvme": 2, "gres_type": "fast", "gres_gpu": 1}, {"gres_nvme": 2}),
    ],
)
def test_requests(read, fields, expected):
    job = read(dump(fields, NNodes=2)).jobs.to_pylist()[0]
    always = read(dump(NNodes=2)).column_names | {"task_cores"}
    assert {name: value for name, value in job.items() if name not in always} == expected


def test_a_table_may_have_columns_of_gres(read):
    text = "submit,runtime,size,GRES_Nvme,gres_used,gres_kind,alone\n0,5,1,2,0,fast,Yes\n1,5,1,,0,,0"
    workload = read(text, mapping={"exclusive": "alone"})
    assert (column(workload, "gres_nvme"), column(workload, "exclusive")) == ([2, 0], [True, False])
    assert not workload.column_names & {"gres_used", "gres_kind"}


def test_options_that_are_not_modelled_are_named(read):
    lines = ["-w n1 --time-min=5 -t 9 job.sh --deadline=1", "--exclusive=user -s", "-p a", "-n1 : -n2"]
    rows = [{"JobID": name, "SubmitLine": f"sbatch {line}"} for name, line in zip([1, 2, 3, "4+0"], lines, strict=True)]
    expected = ["nodelist,time-min", "exclusive-user,oversubscribe", "", "hetjob"]
    assert column(read(dump(*rows), whole_queue=True), "other_options") == expected
