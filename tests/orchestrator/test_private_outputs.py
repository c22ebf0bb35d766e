"""No output is more readable than its inputs, and public inputs leave the user's umask in charge."""

import os
import stat
import struct
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim_engine import read_workload, write_workload
from sim_engine.base.atomic import replacing, write_file
from sim_engine.base.privacy import forget_reads, note_read, unnoted
from tests.support.studies import write_study

NOBODY, STAFF, GUESTS = 65534, 64001, 64002
LOG = "\n".join(
    ["job_id,submit,runtime,size,user"]
    + [f"{job},{job * 100},{300 + job % 7 * 90},{1 + job % 4},{('grace', 'alan')[job % 2]}" for job in range(200)]
)
STUDY = {"workloads": [{"trace": "in/log.csv"}], "machine": {"size": 12}, "baselines": ["sjf"], "periods": {"train": 1}}

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")


@pytest.fixture(autouse=True)
def _usual_umask():
    forget_reads()
    earlier = os.umask(0o022)
    yield
    assert os.umask(earlier) == 0o022


@pytest.fixture
def inputs(tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "log.csv").write_text(LOG)
    (folder / "machine.yaml").write_text("size: 12\naccounts: {optics: {users: {grace: 2}}}")
    (folder / "slurm.conf").write_text("NodeName=n[1-12] CPUs=1\nInclude more.conf\n")
    (folder / "more.conf").write_text("PartitionName=all Nodes=ALL Default=YES\n")
    (folder / "shares.txt").write_text("Account|User|ParentName|Share\noptics||root|1\noptics|grace||2\n")
    return folder


def modes(*places):
    paths = [path for place in places for path in (place, *place.rglob("*"))]
    return {stat.S_IMODE(path.stat().st_mode) for path in paths}


def can_read(path, groups):
    """As another user, who is in these groups."""
    own_group, own_groups = os.getegid(), os.getgroups()
    try:
        os.setgroups(groups)
        os.setegid(NOBODY)
        os.seteuid(NOBODY)
        path.read_bytes()
    except PermissionError:
        return False
    finally:
        os.seteuid(0)
        os.setegid(own_group)
        os.setgroups(own_groups)
    return True


@as_root
@given(
    st.sampled_from([0o600, 0o640, 0o604, 0o644]),
    st.lists(st.sampled_from([0o700, 0o750, 0o2770, 0o711, 0o755]), min_size=3, max_size=3),
    st.lists(st.sampled_from([0, STAFF, GUESTS]), min_size=4, max_size=4),
)
@pytest.mark.slow
def test_whoever_the_kernel_keeps_from_the_source_it_keeps_from_the_output(mode, folder_modes, groups):
    forget_reads()
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top, source, output = Path(name), Path(name, "in/log"), Path(name, "out/new/table")
        for folder in (top / "in", top / "out"):
            folder.mkdir()
        source.touch()
        (top / "link").symlink_to(source)
        for path, own, group in zip((source, top, top / "in", top / "out"), (mode, *folder_modes), groups, strict=True):
            os.chown(path, 0, group)
            path.chmod(own)
        note_read(top / "link")
        write_file(output, "grace")
        for member_of in ([], [0], [STAFF], [GUESTS], [STAFF, GUESTS]):
            assert can_read(source, member_of) or not can_read(output, member_of)


@as_root
@pytest.mark.parametrize(("folder_mode", "mode"), [(0o2775, 0o640), (0o775, 0o600)])
def test_a_team_keeps_its_access_if_new_files_get_its_group(tmp_path, inputs, folder_mode, mode):
    for path, own in ((inputs / "log.csv", 0o640), (inputs, folder_mode)):
        os.chown(path, 0, STAFF)
        path.chmod(own)
    write_workload(read_workload(inputs / "log.csv", 12), inputs / "log.swf.gz")
    assert modes(inputs / "log.swf.gz") == {mode}


def test_access_control_lists_open_nothing(tmp_path, inputs):
    def entries(group):  # of the owner, one more user, the group, the limit on those two, and the others
        rows = [(1, 7, -1), (2, 5, NOBODY), (4, group, -1), (16, 5, -1), (32, group, -1)]
        return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *row) for row in rows)

    (out := tmp_path / "out").mkdir()
    try:
        os.setxattr(inputs / "log.csv", "system.posix_acl_access", entries(0))
        os.setxattr(out, "system.posix_acl_default", entries(5))
    except (OSError, AttributeError):
        pytest.skip("needs a file system with access control lists")
    note_read(inputs / "log.csv")
    write_file(out / "new/table", "grace")
    write_file(tmp_path / "table", "grace")
    assert modes(out / "new", tmp_path / "table") == {0o700, 0o600}


def test_a_file_is_private_before_it_has_content_and_after_it_is_replaced(tmp_path, inputs):
    (inputs / "log.csv").chmod(0o600)
    note_read(inputs / "log.csv")
    with replacing(tmp_path / "table") as partial:
        assert modes(partial) == {0o600}
    forget_reads()
    write_file(tmp_path / "table", "public")
    assert modes(tmp_path / "table") == {0o600}


def test_schedlabs_own_temporary_files_do_not_count(tmp_path):
    with unnoted(), tempfile.NamedTemporaryFile() as file:
        note_read(file.name)
    write_file(tmp_path / "table", "public")
    assert modes(tmp_path / "table") == {0o644}


def test_a_download_is_public_in_a_private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCHEDLAB_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir(0o700)
    write_file(tmp_path / "cache/logs/log.csv", LOG)
    write_workload(read_workload(tmp_path / "cache/logs/log.csv", 12), tmp_path / "log.parquet")
    assert modes(tmp_path / "log.parquet") == {0o644}


SIMULATE = ["simulate", "in/log.csv", "--jobs-out=out/jobs.csv", "--evalys=out/evalys.csv"]
AT_A_SITE = [*SIMULATE, "--policy=easy", "--slurm-conf=in/slurm.conf", "--slurm-dump=in/shares.txt"]


@pytest.mark.parametrize(
    ("private", "command"),
    [
        ("log.csv", [*SIMULATE, "--machine-size=12"]),
        (".", [*SIMULATE, "--machine-size=12"]),
        ("machine.yaml", [*SIMULATE, "--machine=in/machine.yaml"]),
        *((name, AT_A_SITE) for name in ("slurm.conf", "more.conf", "shares.txt")),
        ("log.csv", ["trace", "convert", "in/log.csv", "out/log.parquet", "--machine-size=12"]),
    ],
)
def test_commands(schedlab, tmp_path, inputs, private, command):
    schedlab(*command)
    assert modes(*(tmp_path / "out").iterdir()) == {0o644}
    (inputs / private).chmod(0o700)
    schedlab(*command, "--force")
    assert modes(*(tmp_path / "out").iterdir()) == {0o600}


@pytest.mark.slow
def test_a_study_and_all_that_follows_from_its_folder(schedlab, tmp_path, inputs):
    study = write_study(tmp_path, **STUDY, space=None, search=None, tracking={"enabled": True})
    schedlab("sweep", study, "--workers=0", "--out=runs/public")
    assert modes(tmp_path / "runs") == {0o755, 0o644}

    (inputs / "log.csv").chmod(0o600)
    schedlab("sweep", study, "--workers=0", "--out=runs/private")
    schedlab("rerun", "runs/private", "sjf")
    schedlab("rerun", "runs/private", "sjf", "--jobs-out=later/jobs.csv")
    schedlab("compare", "runs/public", "runs/private", "--out=later/both")
    schedlab("track", "runs/public")
    made = ("runs/private", "runs/mlflow/mlflow.db", "later/jobs.csv", "later/both")
    assert modes(*(tmp_path / name for name in made)) == {0o700, 0o600}
    assert stat.S_IMODE((tmp_path / "runs/mlflow").stat().st_mode) == 0o700
    assert modes(tmp_path / "runs/public") == {0o755, 0o644}

    schedlab("sweep", study, "--workers=0", "--out=runs/public")  # its log has been closed since
    assert stat.S_IMODE((tmp_path / "runs/public").stat().st_mode) == 0o700
