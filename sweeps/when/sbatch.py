"""A job as `sbatch` would read it: its command line, and the `#SBATCH` lines of its script."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from sim_engine.base.errors import InputError, excerpt, suggest
from sim_engine.base.text import decode_text, read_bytes
from sim_engine.logs.formats.submit_lines import UNMODELLED

Options = dict[str, str]  # by their long names

_words = str.split

MODELLED = _words(
    "account array begin constraint cpus-per-gpu cpus-per-task dependency exclusive gpus gpus-per-node "
    "gpus-per-task gres hold licenses mem mem-per-cpu mem-per-gpu nice nodes ntasks ntasks-per-gpu ntasks-per-node "
    "partition qos reservation time tres-per-task uid"
)
HARMLESS = _words(  # they do not bear on when a job starts
    "acctg-freq chdir comment container container-id cpu-freq distribution error export export-file get-user-env gid "
    "gpu-bind gpu-freq ignore-pbs input job-name kill-on-invalid-dep mail-type mail-user mem-bind no-kill no-requeue "
    "oom-kill-step open-mode output parsable profile propagate quiet requeue signal stepmgr test-only tres-bind "
    "verbose wait wait-all-nodes wckey wrap"
)
_OTHERS = (
    "cluster-constraint clusters consolidate-segments hint ntasks-per-core ntasks-per-socket power resources "
    "resv-ports spread-segments"
)
_NAMES = sorted({*MODELLED, *HARMLESS, *UNMODELLED, *_OTHERS.split()})
_SYNONYMS = {"tasks-per-node": "ntasks-per-node", "cluster": "clusters"}
_WITHOUT_VALUE = _words(
    "consolidate-segments contiguous hold ignore-pbs no-requeue overcommit oversubscribe parsable quiet reboot "
    "spread-job spread-segments stepmgr test-only use-min-nodes verbose wait"
)
_MAY_ATTACH = _words("exclusive get-user-env nice no-kill oom-kill-step propagate requeue resv-ports")
_SHORT = (
    "A=account a=array B=extra-node-info b=begin C=constraint c=cpus-per-task D=chdir d=dependency e=error F=nodefile "
    "G=gpus H=hold i=input J=job-name k=no-kill L=licenses M=clusters m=distribution N=nodes n=ntasks O=overcommit "
    "o=output p=partition Q=quiet q=qos S=core-spec s=oversubscribe t=time v=verbose W=wait w=nodelist x=exclude"
)
_LETTERS = dict(pair.split("=") for pair in _SHORT.split())
_MEMORY = {"mem", "mem-per-cpu", "mem-per-gpu"}
_MAX_BYTES = 4 << 20  # as Slurm's own limit on a script


def refused(problem: str) -> InputError:
    return InputError(f"Slurm would refuse this job: {problem}")


def read_sbatch(words: Sequence[str]) -> Options:
    """The options of a command line without the word `sbatch`. They take precedence over those in its script.

    Example:
        >>> read_sbatch(["-p", "gpu", "--gres=gpu:2", "-t4:00:00"])
        {'partition': 'gpu', 'gres': 'gpu:2', 'time': '4:00:00'}
    """
    given, rest = _options(list(words[1:] if list(words[:1]) == ["sbatch"] else words), "")
    if ":" in rest[:1]:
        raise InputError("a heterogeneous job cannot be forecast. Ask for each of its parts by itself.")
    if rest and "wrap" in given:
        raise refused(f"it has both --wrap and the script {excerpt(rest[0])}. Drop one.")
    written: Options = {}
    for where, line in _directives(Path(rest[0])) if rest else ():
        own, stray = _options(line, where)
        if stray:
            problem = "a heterogeneous job cannot be forecast" if stray[0].lower() in ("hetjob", "packjob") else ""
            raise InputError(f"{where}{problem or f'{excerpt(stray[0])} is not an option of sbatch'}. Remove it.")
        written |= own
    for options in (given, written):
        if len(both := sorted(_MEMORY & options.keys())) > 1:
            raise refused(f"--{both[0]} and --{both[1]} exclude each other. Drop one.")
    overruled = _MEMORY if _MEMORY & given.keys() else set()
    return {name: value for name, value in written.items() if name not in overruled} | given


def _directives(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The words of each `#SBATCH` line before the first command, with its place."""
    if not path.is_file():
        raise InputError(f"{excerpt(str(path))} is neither an option of sbatch nor a script. Check its spelling.")
    if not (text := decode_text(read_bytes(path, _MAX_BYTES), path)).strip():
        raise refused(f"the script {path} is empty. Name another.")
    for number, line in enumerate(text.splitlines(), 1):
        where = f"{path}, line {number}: "
        if line.strip() and not line.lstrip().startswith("#"):
            return
        if match := re.match(r"#(?:SBATCH|SLURM)(.*)", line):
            try:
                yield where, shlex.split(match[1], comments=True)
            except ValueError:
                raise InputError(f"{where}a quotation mark or a backslash is left open. Mend the line.") from None


def _options(words: list[str], where: str) -> tuple[Options, list[str]]:
    """The options, and the words from the first that is none."""
    options: Options = {}
    words = words[::-1]
    while words and words[-1].startswith("-") and words[-1] != "-":
        if (word := words.pop()) == "--":
            break
        if word.startswith("--"):
            spelt, equals, value = word[2:].partition("=")
            name, has_value = _long_name(spelt, where), bool(equals)
            if has_value and name in _WITHOUT_VALUE:
                raise InputError(f"{where}--{name} takes no value, and has {excerpt(value)}. Drop the value.")
        elif word[1] not in _LETTERS:
            raise InputError(f"{where}sbatch has no option {excerpt(word[:2])}. Check its spelling.")
        else:
            name, value, has_value = _LETTERS[word[1]], word[2:], len(word) > 2
            if has_value and name in _WITHOUT_VALUE:  # as in -Hn4
                words.append(f"-{value}")
                value = ""
        if not has_value and name not in (*_WITHOUT_VALUE, *_MAY_ATTACH):
            if not words:
                raise InputError(f"{where}--{name} needs a value. Give one, or drop the option.")
            value = words.pop()
        options[name] = value
    return options, words[::-1]


def _long_name(spelt: str, where: str) -> str:
    """Any beginning of a name will do, if no other has it."""
    spelt = _SYNONYMS.get(spelt, spelt)
    fitting = [spelt] if spelt in _NAMES else [name for name in _NAMES if name.startswith(spelt)]
    if len(fitting) > 1:
        raise InputError(f"{where}{excerpt('--' + spelt)} may be --{fitting[0]} or --{fitting[1]}. Spell it out.")
    if not fitting:
        hint = suggest(f"--{spelt}", [f"--{name}" for name in _NAMES])
        hint = hint if hint.startswith("Did") else "Drop it if a plugin of your site adds it."
        raise InputError(
            f"{where}sbatch has no option {excerpt('--' + spelt)}. {hint} schedlab's own options go before `--`."
        )
    return fitting[0]
