"""What a release offered and read is still there. Folders of studies are in orchestrator/test_stored_formats.py."""

import re
from pathlib import Path

from orchestrator import reproduction
from orchestrator.batch.site import load_site
from policies.learning.weights import WEIGHTS_VERSION
from policies.slurm.folder import FOLDER_VERSION
from schedlab import read_site
from sim_engine import read_machine, read_workflow
from sim_engine.logs.formats import batsim, own_csv, parquet, swf
from sim_engine.machine.machine import MACHINE_VERSION
from sim_engine.workflows.dynamic import MODEL_VERSION
from sweeps.kinds.whatif.campaign import FINDINGS_VERSION
from sweeps.kinds.whatif.report.answer import ANSWER_VERSION
from sweeps.loading import load_plan
from sweeps.reproduction.claims import CLAIMS_VERSION, PublishedClaims
from sweeps.stored.folder import FORMAT_VERSION
from sweeps.study.schema import STUDY_VERSION
from sweeps.tuning.advice import ADVICE_VERSION
from sweeps.tuning.record import TUNING_VERSION
from tests.support.public import public_names

SAMPLES = Path(__file__).parent / "samples"


def test_no_released_name_is_gone():
    now = public_names()
    for line in (SAMPLES / "public-names.txt").read_text().splitlines():
        owner, _, names = line.partition(":")
        assert set(names.split()) <= set(now[owner]), owner


def test_the_manual_gives_each_format_its_version_and_a_sample():
    page = (SAMPLES.parents[1] / "docs" / "compatibility.md").read_text()
    rows = [(int(version), re.findall("`(.*?)`", cell)) for version, cell in re.findall(r"\| (\d) \|.*\|(.*)\|", page)]
    assert all((SAMPLES / name).exists() for _, names in rows for name in names)
    stated = {names[-1]: version for version, names in rows}
    in_code = {
        "study-file-1.yaml": STUDY_VERSION,
        "scenarios-1.yaml": STUDY_VERSION,
        "study-6/answer.json": ANSWER_VERSION,
        "study-6/findings.json": FINDINGS_VERSION,
        "machine-1.yaml": MACHINE_VERSION,
        "workflow-1.yaml": MODEL_VERSION,
        "claims-1.yaml": CLAIMS_VERSION,
        "reproduction-2": reproduction.FORMAT_VERSION,
        "workload-1.parquet": parquet.VERSION,
        "workload-1.csv": own_csv.VERSION,
        "workload-1.swf": swf.VERSION,
        "workload-1.json": batsim.VERSION,
        f"study-{FORMAT_VERSION}": FORMAT_VERSION,
        "tuned-5/tuning.json": TUNING_VERSION,
        "tuned-5/advice.json": ADVICE_VERSION,
        "weights-3": WEIGHTS_VERSION,
        "site-folder-1": FOLDER_VERSION,
    }
    assert in_code.items() <= stated.items()


def test_files_of_version_1_that_people_wrote_open():
    plan = load_plan(SAMPLES / "study-file-1.yaml")
    assert (plan.trials, len(plan.study.space), plan.study.search.sampler) == (500, 6, "nsga2")
    assert len(load_plan(SAMPLES / "scenarios-1.yaml").study.scenarios) == 5
    machine = read_machine(SAMPLES / "machine-1.yaml")
    assert (machine.nodes["gpu"].ssd, machine.partitions["gpu"].max_time) == (2 * 1024**4, 2 * 86400)
    assert read_workflow(SAMPLES / "workflow-1.yaml", 64).digest[:8] == "2ac04d30"
    site = load_site(str(SAMPLES / "site-1.yaml"))
    assert (site.queue, site.directives, site.margin) == ("batch", ("--qos=long",), 300)


def test_claims_and_their_results_of_version_1_open():
    (line,) = reproduction.Reproduction(
        PublishedClaims(SAMPLES / "claims-1.yaml"), SAMPLES / "reproduction-1", False
    ).lines()
    assert (line.row.claim.guarantee, round(line.result.estimate, 3), line.result.over) == (1.5, 1.297, "100 seeds")


def test_results_of_claims_of_version_2_keep_their_doubts():
    folder = SAMPLES / "reproduction-2"
    capped, starved = (
        line.result
        for line in reproduction.Reproduction(PublishedClaims(folder / "claims.yaml"), folder, False).lines()
    )
    assert (capped.doubt, starved.doubt) == ("different work", "waits too long for the period")
    assert (round(capped.work_not_run, 3), starved.work_not_run) == (0.097, 0)


def test_a_site_folder_of_version_1_opens_with_its_queue_drain_and_reservation():
    workload = read_site(SAMPLES / "site-folder-1").workload
    machine = workload.machine
    assert (workload.jobs_read, machine.processors, list(machine.accounts["a"].users)) == (19, 4, ["ann", "bob"])
    assert len(machine.maintenance) == 2  # the reservation is for maintenance too
