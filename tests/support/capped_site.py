"""Made-up sites whose users meet a cap. Their waits are recorded from a replay."""

from datetime import UTC, datetime

import numpy as np

import schedlab

HOUR, BEGIN = 3600, 1_704_067_200
CONF = """\
ClusterName=made-up
PriorityType=priority/multifactor
PriorityWeightAge=1000 # agreed with the board
AccountingStorageEnforce=limits,qos
SelectType=select/cons_tres
NodeName=n[1-4] CPUs=16
PartitionName=batch Nodes=ALL Default=YES \\
    MaxTime=4:00:00 # per job
"""


def write_capped_site(folder, cap, heavy_jobs, where="qos", days=60):
    """Twice a day, the user `bulk` submits `heavy_jobs` at once. Thirty others submit single jobs.

    The cap is on each user's processors in the QOS, or on those of the account `bulklab`.
    """
    random = np.random.default_rng(5)
    rows = [(12 * HOUR * batch, "bulk") for batch in range(2 * days) for _ in range(heavy_jobs)]
    rows += [(int(time), f"person{random.integers(30)}") for time in random.uniform(0, 24 * HOUR * days, 10 * days)]
    runtimes = random.integers(1800, 3600, len(rows))
    accounts = {user: "bulklab" if (user, where) == ("bulk", "account") else "commons" for _, user in rows}
    folder.mkdir(parents=True)
    (folder / "slurm.conf").write_text(CONF)
    limit = {own: f"cpu={cap}" if own == where else "" for own in ("qos", "account")}
    (folder / "qos.txt").write_text(f"Name|Priority|MaxTRESPU|MaxJobsPU\nnormal|0|{limit['qos']}|500\n")
    lines = [
        "Account|User|Par Name|Share|GrpTRES",
        "root|||1|",
        "commons||root|1|",
        f"bulklab||root|1|{limit['account']}",
    ]
    lines += [f"{account}|{user}||1|" for user, account in accounts.items()]
    (folder / "assoc.txt").write_text("\n".join(lines) + "\n")

    def write(waits):
        lines = ["JobID|User|Account|Partition|QOS|Submit|Start|End|TimelimitRaw|State|NNodes|NCPUS"]
        for number, ((submit, user), wait, runtime) in enumerate(zip(sorted(rows), waits, runtimes, strict=True), 1):
            times = (
                datetime.fromtimestamp(BEGIN + submit + at, UTC).strftime("%FT%T") for at in (0, wait, wait + runtime)
            )
            lines.append(f"{number}|{user}|{accounts[user]}|batch|normal|{'|'.join(times)}|120|COMPLETED|1|4")
        (folder / "jobs.sacct").write_text("\n".join(lines) + "\n")

    write([0] * len(rows))
    site = schedlab.read_site(folder)
    write(schedlab.simulate(site.workload, site.policy).jobs["wait"].to_numpy())
    return folder
