import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import policies
from sim_engine import InputError
from sim_engine.machine.hostlist import expand_hosts, fold_hosts
from tests.support.machines import with_columns
from tests.support.workloads import jobs

CONF = """\
# a comment
ClusterName=demo
SlurmctldHost=head(10.0.0.1)
selecttype=select/cons_tres   # in any letter case
SelectTypeParameters=CR_Core_Memory,CR_LLN
SchedulerParameters=bf_continue,bf_interval=60,bf_window=2880,\\
bf_max_job_test=200,default_queue_depth=50
PriorityType=priority/multifactor
PriorityFlags=NO_FAIR_TREE,MAX_TRES
PriorityDecayHalfLife=14-0
PriorityMaxAge=1-12
PriorityCalcPeriod=10
PriorityFavorSmall=YES
PriorityWeightAge = 1000 PriorityWeightQOS=2000
PriorityWeightFairshare=10000
PriorityWeightTRES=CPU=1000
PriorityWeightAssoc=0
PreemptType=preempt/qos
AccountingStorageEnforce=limits,qos
Licenses=ansys:4,matlab
Include /etc/slurm/nodes.conf
PartitionName=DEFAULT MaxTime=1-00:00:00 State=UP
PartitionName=gpu Nodes=gpus PriorityTier=2 QOS=gpu
PartitionName=batch Nodes=cn[001-004,010],big1 Default=YES PriorityJobFactor=5 AllowAccounts=physics
PartitionName=long Nodes=cn[001-002] MaxTime=INFINITE
"""
NODES = """\
NodeName=DEFAULT Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=64000
NodeName=big1 CPUs=64 RealMemory=1000000 Weight=10
NodeName=cn[001-004,010] State=UNKNOWN
NodeName=g[1-2] Gres=gpu:a100:2(S:0),gpu:2,nvme:1 Features="volta,ib"
NodeName=spare[1-9] State=FUTURE CPUs=1
NodeSet=gpus Feature=volta
"""
QOS = """\
Name|Priority|GrpTRES|MaxJobsPU|MaxWall|UsageFactor
normal|0||||1.000000
gpu|50|cpu=40,mem=1T,billing=9|2|01:00:00|1.000000
"""
SHARES = (
    "Account|User|RawShares\nroot||\n physics||10\n  physics|ann|parent\n  optics||3\n   optics|bob|2\n biology||5\n"
)


def site_of(folder, conf=CONF, dumps=(QOS, SHARES), **files):
    for name, text in {"slurm.conf": conf, "nodes.conf": NODES, **dict(enumerate(dumps)), **files}.items():
        (folder / str(name)).write_bytes(text.encode())
    return policies.read_slurm(folder / "slurm.conf", [folder / str(at) for at in range(len(dumps))])


def test_settings(tmp_path):
    assert site_of(tmp_path).settings == {
        **{"order.age": 1000, "order.fairshare": 10_000, "order.qos": 2000, "order.favor_small": True},
        **{"order.max_age": 129_600, "order.half_life": 1_209_600, "order.calc_period": 600, "order.fair_tree": False},
        **{"backfill.bf_interval": 60, "backfill.bf_window": 172_800, "backfill.bf_max_job_test": 200},
        **{"backfill.queue_depth": 50, "backfill.bf_continue": True, "order.cpus": 1000},
    }


def test_machine(tmp_path):
    usual = {"cores": 32, "memory": 64_000 * 2**20, "shared": True}
    special = {"gpus": 4, "gpu_types": {"a100": 2}, "gres": {"nvme": 1}, "features": ("volta", "ib")}
    machine = site_of(tmp_path).machine.model_dump(exclude_defaults=True)
    assert list(machine["nodes"].items()) == [
        ("cn001", usual | {"count": 2, "hosts": "cn[001-002]"}),
        ("cn003", usual | {"count": 3, "hosts": "cn[003-004],cn010"}),
        ("g1", usual | special | {"count": 2, "hosts": "g[1-2]"}),
        ("big1", {"count": 1, "cores": 64, "memory": 10**6 * 2**20, "weight": 10, "shared": True, "hosts": "big1"}),
    ]
    assert list(machine["partitions"].items()) == [
        ("batch", {"nodes": ("cn001", "cn003", "big1"), "max_time": 86_400, "priority": 5, "least_loaded": True}),
        ("gpu", {"nodes": ("g1",), "max_time": 86_400, "tier": 2, "qos": "gpu", "least_loaded": True}),
        ("long", {"nodes": ("cn001",), "least_loaded": True}),
    ]
    limits = {"max_in_use": 40, "user_max_running": 2, "max_resources": {"memory": 2**40, "billing": 9}}
    assert machine["qos"] == {"normal": {}, "gpu": limits | {"priority": 50, "max_time": 3600}}
    assert machine["billing_rule"] == "max"
    assert machine["pools"] == {"license_ansys": 4, "license_matlab": 1}
    assert machine["accounts"] == {
        "root": {},
        "physics": {"shares": 10, "users": {"ann": "parent"}},
        "optics": {"parent": "physics", "shares": 3, "users": {"bob": 2}},
        "biology": {"shares": 5},
    }


def test_all_that_bears_on_scheduling_and_is_not_modelled_is_listed(tmp_path):
    assert set(site_of(tmp_path).not_modelled) == {
        "PartitionName=batch: AllowAccounts=physics",
        "QOS gpu: MaxWall, for longer requests",
    }
    without = " ".join(site_of(tmp_path, CONF + "Include gone.conf", dumps=()).not_modelled)
    for part in ("sacctmgr -P show qos", "sacctmgr -P show assoc", "QOS=gpu", "gone.conf, which is not there"):
        assert part in without


@pytest.mark.parametrize(
    ("conf", "settings", "shared"),
    [
        ("PriorityType=priority/basic\nPriorityWeightAge=5\nSelectType=select/linear", {}, False),
        ("SchedulerType=sched/builtin", {"backfill.bf_max_job_test": 0}, True),
        ("SchedulerParameters=bf_interval=-1", {"backfill.bf_max_job_test": 0}, True),
        ("PartitionName=p Nodes=ALL OverSubscribe=EXCLUSIVE", {}, False),
        ("PriorityMaxAge=30:15\nPriorityDecayHalfLife=0", {"order.max_age": 1815, "order.half_life": 0}, True),
    ],
)
def test_switches(tmp_path, conf, settings, shared):
    site = site_of(tmp_path, f"NodeName=n[1-2] CPUs=2 RealMemory=5\n{conf}")
    assert (site.settings, site.machine.nodes["n1"].shared) == (settings, shared)
    assert site.machine.qos["gpu"].user_max_running is None  # limits are not enforced


@pytest.mark.parametrize(
    ("conf", "megabytes"),
    [
        ("", 5),
        ("SelectType=select/cons_tres", 5),
        ("SelectTypeParameters=CR_Core", 0),
        ("SelectType=select/linear", 0),
        ("SelectType=select/linear\nSelectTypeParameters=CR_Memory", 5),
        ("NodeName=unstated", 0),
    ],
)
def test_memory_is_consumed_by_default_on_shared_nodes(tmp_path, conf, megabytes):
    assert site_of(tmp_path, f"NodeName=n1 RealMemory=5\n{conf}").machine.nodes["n1"].memory == megabytes << 20


@pytest.mark.parametrize(("gres", "gpus"), [("gpu", 1), ("gpu:4", 4), ("gpu:a100", 1), ("gpu:3090:8,gpu:2080ti:2", 10)])
def test_gpus_of_any_type(tmp_path, gres, gpus):
    site = site_of(tmp_path, f"NodeName=n1 Gres={gres}", dumps=())
    assert (site.machine.nodes["n1"].gpus, site.not_modelled) == (gpus, ())


def test_nodes_that_are_out_of_service_are_listed(tmp_path):
    site = site_of(tmp_path, "NodeName=n1 State=idle\nNodeName=n2 State=DRAIN Reason=fan", dumps=())
    assert site.not_modelled == ("NodeName=n2: State=DRAIN",)


@pytest.mark.parametrize(
    "change", [lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: text.replace("\n", " \n\n")]
)
def test_files_as_people_save_them(tmp_path, change):
    conf = CONF.replace("\\\n", "")
    assert site_of(tmp_path, change(conf), (change(QOS), change("Shares\n" + SHARES))) == site_of(tmp_path)


@pytest.mark.parametrize(
    ("conf", "dump", "message"),
    [
        ("PriorityWeightAge=lots", QOS, "slurm.conf, line 1: PriorityWeightAge is 'lots'; it must be a whole number"),
        ("\nPriorityMaxAge=7d", QOS, "line 2: PriorityMaxAge is '7d'; it must be a time"),
        ("just words", QOS, "line 1: 'just words' is not KEY=VALUE"),
        ("NodeName=n[1-", QOS, "line 1: .* brackets do not pair up"),
        ("NodeName=n[1-9999][1-9999]", QOS, "names over 1,000,000 hosts"),
        ("NodeName=n1\nPartitionName=p Nodes=n2", QOS, "line 2: no NodeName line defines 'n2'"),
        ("Include slurm.conf", QOS, "include itself"),
        ("# nothing", QOS, "holds no settings"),
        (CONF, "JobID|State\n1|COMPLETED", "lists neither shares nor QOS"),
        (CONF, QOS + "Total|50||2||", "line 4: 'Total' is a row of totals and not a QOS"),
        (CONF, "Name|Priority\nnormal", "line 2: it has 1 fields, and the header has 2"),
        (CONF, "      Name   Priority\n---------- ----------\ninteracti+          5", "Run the command again with -P"),
        (
            CONF,
            "Cluster|Account|User|Share\na|root||1\nb|root||1",
            "associations of 'a', 'b', but the site's cluster is 'demo'",
        ),
    ],
)
def test_bad_files(tmp_path, conf, dump, message):
    with pytest.raises(InputError, match=message):
        site_of(tmp_path, conf, [dump])


def test_a_dump_that_a_spreadsheet_has_saved(tmp_path):
    quoted = "".join('"' + line.replace("|", '","') + '"\n,,,,,\n' for line in QOS.splitlines())
    assert site_of(tmp_path, dumps=(quoted, SHARES)) == site_of(tmp_path)


def test_host_lists():
    assert expand_hosts("a[08-10,3]b[1,2],c") == [f"a{x}b{y}" for x in ("08", "09", "10", "3") for y in "12"] + ["c"]


@given(st.lists(st.text("a-019", min_size=1, max_size=3)))
def test_folded_hosts_expand_to_themselves(hosts):
    assert expand_hosts(fold_hosts(hosts)) == hosts
    assert expand_hosts(fold_hosts(sorted(hosts))) == sorted(hosts)


def test_a_parameter_out_of_range_has_its_default(tmp_path):
    site = site_of(tmp_path, "SchedulerParameters=bf_window=50000,bf_max_job_test=0,bf_resolution=300", dumps=())
    assert site.settings == {"backfill.bf_resolution": 300}
    assert len([item for item in site.not_modelled if "out of range" in item]) == 2


def test_no_secret_is_listed(tmp_path):
    conf = "HttpParameters=password=abc\nOther=https://a:abc@b\nPowerPlugin=https://a:abc@b\nPriorityWeightAg=abc"
    assert site_of(tmp_path, conf, dumps=()).not_modelled == ("PowerPlugin", "PriorityWeightAg")


EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 4), st.text("=[]-,:|#\\\"' \n019aZ(\x00é", max_size=3)), max_size=4
)


@given(EDITS, st.sampled_from(range(4)))
def test_damaged_files_give_a_usable_site_or_a_clear_error(tmp_path_factory, edits, which):
    texts = [CONF, NODES, QOS, SHARES]
    for share, cut, insert in edits:
        at = int(share * len(texts[which]))
        texts[which] = texts[which][:at] + insert + texts[which][at + cut :]
    with contextlib.suppress(InputError):
        site = site_of(tmp_path_factory.mktemp("site"), texts[0], texts[2:], **{"nodes.conf": texts[1]})
        assert policies.make("slurm", site.settings).settings.items() >= site.settings.items()


ASSOCIATIONS = "Account|User|ParentName|Share\nroot|||1\nphysics||root|10\nphysics|ann||2\noptics||physics|3\n"


@pytest.mark.parametrize(
    "dump",
    [
        SHARES + "Total||20\n",
        ASSOCIATIONS + "TOTAL|1||16\n",
        ASSOCIATIONS + "Grand total:|||16\n",
        "Cluster|Account|User|Share\ndemo|root||1\ndemo|physics|ann|2\nSum|||3\n",
    ],
)
def test_a_total_row_is_refused(tmp_path, dump):
    with pytest.raises(InputError, match=rf"line {dump.count(chr(10))}: .* the row is a total .* Remove it"):
        site_of(tmp_path, dumps=[dump])


@pytest.mark.parametrize(
    "dump", [SHARES + " total||4\n", ASSOCIATIONS + "total||root|4\n", "Account|User|Share\ntotal||4\ntotal|cy|1\n"]
)
def test_an_account_may_be_called_total(tmp_path, dump):
    assert site_of(tmp_path, dumps=[dump]).machine.accounts["total"].shares == 4


def test_the_letter_case_of_accounts_does_not_matter(tmp_path):
    clean = site_of(tmp_path, dumps=[ASSOCIATIONS]).machine
    edited = "Account|User|ParentName|Share\nRoot|||1\nPhysics||ROOT|10\nphysics|ann||2\noptics||PHYSICS|3\n"
    assert site_of(tmp_path, dumps=[edited]).machine == clean
    capitals = ASSOCIATIONS.replace("physics", "Physics")
    assert site_of(tmp_path, dumps=[capitals, ASSOCIATIONS]).machine == clean
    for dump, logged in ((capitals, "physics"), (capitals, "Physics"), (ASSOCIATIONS, "Physics")):
        log = with_columns(jobs(1, (0, 1, 1)), account=[logged])
        accounts = site_of(tmp_path, dumps=[dump]).machine_for(log).accounts
        assert (list(accounts), accounts["optics"].parent) == (["root", logged, "optics"], logged)
