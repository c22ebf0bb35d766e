"""Public logs by name. The project ships none; each belongs to the people that it credits."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from sim_engine.errors import InputError, suggest
from sim_engine.folders import cache_folder

ARCHIVE = "https://www.cs.huji.ac.il/labs/parallel/workload"
ARCHIVE_CREDIT = (
    "Parallel Workloads Archive; cite Feitelson, Tsafrir and Krakov, 'Experience with using the Parallel "
    "Workloads Archive'"
)


class Entry(NamedTuple):
    file: str
    credit: str
    archive_folder: str | None = None  # None: the archive does not offer this file
    synthetic: bool = False
    machine_size: int | None = None  # for a log that does not state it


CATALOGUE = {
    "alibaba-gpu": Entry("openb_pod_list_default.csv", "Alibaba Group"),
    "cea-curie": Entry("CEA-Curie-2011-2.1-cln.swf.gz", "Joseph Emeras, CEA/CNRS", "l_cea_curie"),
    "ctc-sp2": Entry("CTC-SP2-1996-3.1-cln.swf.gz", "Dan Dwyer and Steve Hotovy", "l_ctc_sp2"),
    "hpc2n": Entry("HPC2N-2002-2.2-cln.swf.gz", "Ake Sandgren", "l_hpc2n"),
    "kth-sp2": Entry("KTH-SP2-1996-2.1-cln.swf.gz", "Lars Malinowsky", "l_kth_sp2"),
    "llnl-thunder": Entry("LLNL-Thunder-2007-1.1-cln.swf.gz", "Moe Jette, LLNL", "l_llnl_thunder"),
    "lublin-256": Entry("synthetic-lublin_256.swf.gz", "Uri Lublin, Hebrew University", synthetic=True),
    "mira-2018": Entry("lumos_mira.csv.gz", "ALCF and DIR-LAB", machine_size=49_152),
    "nasa-ipsc": Entry("NASA-iPSC-1993-3.1-cln.swf.gz", "Bill Nitzberg", "l_nasa_ipsc"),
    "philly": Entry("philly_df_schedule.csv.gz", "Microsoft and DIR-LAB"),
    "ricc": Entry("RICC-2010-2.swf.gz", "Motoyoshi Kurokawa, RIKEN", "l_ricc"),
    "sdsc-blue": Entry("SDSC-BLUE-2000-4.2-cln.swf.gz", "Travis Earheart and Nancy Wilkins-Diehr", "l_sdsc_blue"),
    "sdsc-sp2": Entry(
        "SDSC-SP2-1998-4.2-cln.swf.gz",
        "Victor Hazlewood; for educational, research and non-profit use only",
        "l_sdsc_sp2",
    ),
    "theta-2022": Entry("theta_2022.swf.gz", "ALCF and the SPEAR group"),
    "theta-2023": Entry("theta_2023.swf.gz", "ALCF and the SPEAR group"),
    "theta-gpu": Entry("lumos_thetagpu.csv.gz", "ALCF and DIR-LAB"),
    "unilu-gaia": Entry("UniLu-Gaia-2014-1.swf.gz", "Joseph Emeras, SnT"),
}


def entry_of(path: Path) -> Entry | None:
    return next(
        (entry for entry in CATALOGUE.values() if path.name in (entry.file, entry.file.removesuffix(".gz"))), None
    )


def locate(log: str | os.PathLike[str]) -> Path:
    """The file behind a path or a catalogue name: under `$SCHEDLAB_DATA`, in the cache, or downloaded into it."""
    path = Path(os.path.expanduser(log))
    entry = CATALOGUE.get(str(log).lower())
    if os.path.exists(path) and not (entry and path.is_dir()):
        return path
    if entry is None:
        hint = "Check the path." if path.suffix or len(path.parts) > 1 else suggest(log, CATALOGUE)
        raise InputError(f"{log} is neither a file nor the name of a public log. {hint}")
    if data := os.environ.get("SCHEDLAB_DATA"):
        for name in (entry.file, entry.file.removesuffix(".gz")):
            if found := sorted([*Path(data).glob(name), *Path(data).glob(f"*/{name}")]):
                return found[0]
    cached = cache_folder() / "logs" / entry.file
    if not cached.exists():
        _download(entry, cached)
    return cached


def _download(entry: Entry, target: Path) -> None:
    import http.client
    import urllib.request

    from sim_engine.workloads.detection import read_log
    from sim_engine.workloads.rows import Options

    remedy = f"put {entry.file} in {target.parent} or under $SCHEDLAB_DATA"
    if entry.archive_folder is None:
        raise InputError(f"this log has no download address; {remedy}. Credit: {entry.credit}.")
    url = f"{os.environ.get('SCHEDLAB_ARCHIVE', ARCHIVE)}/{entry.archive_folder}/{entry.file}"
    print(f"Downloading {url}\nCredit: {entry.credit}. {ARCHIVE_CREDIT}.", file=sys.stderr)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, entry.file)
        try:
            with urllib.request.urlopen(url, timeout=60) as response, partial.open("wb") as file:
                shutil.copyfileobj(response, file)
            read_log(partial, None, Options())  # an error page or half a file must not enter the cache
        except (OSError, http.client.HTTPException, InputError) as error:
            cause = "the answer is not a whole log" if isinstance(error, InputError) else error
            raise InputError(f"{url} could not be downloaded ({cause}). Fetch it in a browser and {remedy}.") from None
        partial.replace(target)
