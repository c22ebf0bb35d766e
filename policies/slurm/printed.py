"""What `scontrol show` prints of the configuration, the nodes and the partitions, as lines of a slurm.conf."""

import re

SHOWN = re.compile(
    r"^\s*(Configuration data as of|(SLURM_VERSION|BOOT_TIME|HASH_VAL)\s*=)|  = \(null\)|\s(CPUTot|TotalCPUs)=\d",
    re.MULTILINE,
)
"""The marks of such output."""

# The output has every default, some in forms that no slurm.conf may have, so only these keys are kept.
_SETTING = re.compile(
    r"\s*((?:Priority|FairShare|SelectType|Preempt|(?:Def|Max)MemPer|AccountingStorage(?:Enforce|TRES))\w*|"
    r"Scheduler(?:Type|Parameters)|ClusterName|Licenses|PrivateData|JobRequeue|JobSubmitPlugins|TopologyPlugin|"
    r"Suspend(?:Time|Program|Exc\w+)|CompleteWait|OverTimeLimit|ResvOverRun|MCSPlugin|JobDefaults|SLURM_VERSION)"
    r"\s*=\s*(?!\(null\)|NONE\s*$)([^\s\"#\\]+)(?: sec| min)?\s*"
)
_OF_NODES = re.compile(
    r"NodeName|CPUTot|Boards|Sockets|CoresPerSocket|ThreadsPerCore|RealMemory|MemSpecLimit|CoreSpecCount|CPUSpecList|"
    r"Gres|Weight|ActiveFeatures"
)
_PAIR = re.compile(r"(?<!\S)(\w+)=(?!\(null\)|N/A|NONE)([^\s\"#\\]+)")
_FREE_TEXT = re.compile(r"\b(Reason|Comment|Extra)=.*")


def as_conf(text: str) -> str:
    """Each statement stays on the line on which it begins."""
    lines, record = text.split("\n"), -1
    for at, line in enumerate(lines):
        lines[at] = ""
        if re.match(r"\s*(NodeName|PartitionName)=", line):
            record = at
        elif setting := _SETTING.fullmatch(line) if record < 0 or " = " in line else None:
            lines[at], record = _written(setting[1], setting[2]), -1
        elif " = " in line:
            record = -1
        for key, value in _PAIR.findall(_FREE_TEXT.sub("", line)) if record >= 0 else ():
            is_node = (lines[record] or key).startswith("NodeName")
            if not is_node or _OF_NODES.fullmatch(key) or (key, value) == ("State", "FUTURE"):
                lines[record] += _written(key, value)
    return "\n".join(lines)


def _written(key: str, value: str) -> str:
    if key == "JobDefaults":
        return "".join(f"{item} " for item in re.findall(r"DefMemPerGPU=\d+", value))
    return f"{'CPUs' if key == 'CPUTot' else key}={value} "
