"""Public logs by name. The project ships none; each belongs to the people that it credits."""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from sim_engine.base.atomic import replacing
from sim_engine.base.errors import InputError, MissingDataError, suggest
from sim_engine.base.folders import cache_folder

ARCHIVE = "https://www.cs.huji.ac.il/labs/parallel/workload"
ARCHIVE_TERMS = (
    "name the Parallel Workloads Archive, and cite Feitelson, Tsafrir and Krakov, 'Experience with using the Parallel "
    "Workloads Archive'"
)
_GITHUB = "https://raw.githubusercontent.com"
_LUMOS = f"{_GITHUB}/DIR-LAB/lumos/cbafac8df8890c3236728b68aed30a0ce0806c6b/lumos-site/data"
_LUMOS_TERMS = "an extract from github.com/DIR-LAB/lumos, which is under the MIT licence"
_ALIBABA = f"{_GITHUB}/alibaba/clusterdata/7a6c496e4f4b6ce6150be8f881cb051bf2abff42/cluster-trace-gpu-v2023/csv"
_THETA_TERMS = "none are stated in the file; name the Argonne Leadership Computing Facility as the source"


class PublicLog(NamedTuple):
    file: str
    credit: str
    archive_folder: str | None = None  # None: the archive does not offer this file
    synthetic: bool = False
    machine_size: int | None = None  # for a log that does not state it
    address: str | None = None  # of a log that is published elsewhere, as plain text
    terms: str = ARCHIVE_TERMS

    @property
    def names(self) -> tuple[str, str]:
        return self.file, self.file.removesuffix(".gz")

    @property
    def notice(self) -> str:
        return f"Credit: {self.credit}.\nTerms: {self.terms}."


CATALOGUE = {
    "alibaba-gpu": PublicLog(
        "openb_pod_list_default.csv",
        "Alibaba Group",
        address=f"{_ALIBABA}/openb_pod_list_default.csv",
        terms="no licence is stated; github.com/alibaba/clusterdata offers it for study and research",
    ),
    "cea-curie": PublicLog("CEA-Curie-2011-2.1-cln.swf.gz", "Joseph Emeras, CEA/CNRS", "l_cea_curie"),
    "ctc-sp2": PublicLog("CTC-SP2-1996-3.1-cln.swf.gz", "Dan Dwyer and Steve Hotovy", "l_ctc_sp2"),
    "hpc2n": PublicLog("HPC2N-2002-2.2-cln.swf.gz", "Ake Sandgren", "l_hpc2n"),
    "kth-sp2": PublicLog("KTH-SP2-1996-2.1-cln.swf.gz", "Lars Malinowsky", "l_kth_sp2"),
    "llnl-thunder": PublicLog("LLNL-Thunder-2007-1.1-cln.swf.gz", "Moe Jette, LLNL", "l_llnl_thunder"),
    "lublin-256": PublicLog("synthetic-lublin_256.swf.gz", "Uri Lublin, Hebrew University", synthetic=True),
    "mira-2018": PublicLog(
        "lumos_mira.csv.gz",
        "ALCF and DIR-LAB",
        machine_size=49_152,
        address=f"{_LUMOS}/data_mira.csv",
        terms=_LUMOS_TERMS,
    ),
    "nasa-ipsc": PublicLog("NASA-iPSC-1993-3.1-cln.swf.gz", "Bill Nitzberg", "l_nasa_ipsc"),
    "philly": PublicLog(
        "philly_df_schedule.csv.gz",
        "Microsoft and DIR-LAB",
        address=f"{_LUMOS}/philly_df_schedule.csv",
        terms=f"{_LUMOS_TERMS}; Microsoft asks users to cite 'Analysis of Large-Scale Multi-Tenant GPU Clusters for "
        "DNN Training Workloads' (ATC 2019)",
    ),
    "ricc": PublicLog("RICC-2010-2.swf.gz", "Motoyoshi Kurokawa, RIKEN", "l_ricc"),
    "sdsc-blue": PublicLog("SDSC-BLUE-2000-4.2-cln.swf.gz", "Travis Earheart and Nancy Wilkins-Diehr", "l_sdsc_blue"),
    "sdsc-sp2": PublicLog(
        "SDSC-SP2-1998-4.2-cln.swf.gz",
        "Victor Hazlewood; for educational, research and non-profit use only",
        "l_sdsc_sp2",
        terms=f"the file's notice from the Regents of the University of California applies; {ARCHIVE_TERMS}",
    ),
    "theta-2022": PublicLog("theta_2022.swf.gz", "ALCF and the SPEAR group", terms=_THETA_TERMS),
    "theta-2023": PublicLog("theta_2023.swf.gz", "ALCF and the SPEAR group", terms=_THETA_TERMS),
    "theta-gpu": PublicLog(
        "lumos_thetagpu.csv.gz", "ALCF and DIR-LAB", address=f"{_LUMOS}/data_thetagpu.csv", terms=_LUMOS_TERMS
    ),
    "unilu-gaia": PublicLog("UniLu-Gaia-2014-1.swf.gz", "Joseph Emeras, SnT"),
}


def entry_of(path: Path) -> PublicLog | None:
    return next((entry for entry in CATALOGUE.values() if path.name in entry.names), None)


def locate(log: str | os.PathLike[str]) -> Path:
    """The file behind a path or a catalogue name: under `$SCHEDLAB_DATA`, in the cache, or downloaded into it."""
    path = Path(os.path.expanduser(log))
    entry = CATALOGUE.get(str(log).lower())
    if os.path.exists(path) and not (entry and path.is_dir()):
        return path
    if entry is None:
        hint = "Check the path." if path.suffix or len(path.parts) > 1 else suggest(log, CATALOGUE)
        raise InputError(f"{log} is neither a file nor the name of a public log. {hint}")
    return find(entry) or download(entry)


def find(entry: PublicLog) -> Path | None:
    if data := os.environ.get("SCHEDLAB_DATA"):
        for name in entry.names:
            if found := sorted([*Path(data).glob(name), *Path(data).glob(f"*/{name}")]):
                return found[0]
    return next((path for name in entry.names if (path := cache_folder() / "logs" / name).exists()), None)


def download(entry: PublicLog) -> Path:
    """Download a log into the cache, from its publisher or from the mirror that `$SCHEDLAB_ARCHIVE` names."""
    import http.client
    import urllib.request

    from sim_engine.logs.recognition import read_log
    from sim_engine.logs.rows import ReadOptions

    target, mirror = cache_folder() / "logs" / entry.names[bool(entry.address)], os.environ.get("SCHEDLAB_ARCHIVE")
    remedy = f"put {target.name} in {target.parent} or under $SCHEDLAB_DATA"
    if entry.address:
        url = entry.address if mirror is None else f"{mirror}/{target.name}"
    elif entry.archive_folder:
        url = f"{ARCHIVE if mirror is None else mirror}/{entry.archive_folder}/{entry.file}"
    else:
        raise MissingDataError(f"this log has no download address; {remedy}. Credit: {entry.credit}.")
    print(f"Downloading {url}\n{entry.notice}", file=sys.stderr)
    try:
        with replacing(target, public=True) as partial:
            with urllib.request.urlopen(url, timeout=60) as response, partial.open("wb") as file:
                shutil.copyfileobj(response, file)
                if getattr(response, "length", None):  # plain text has no checksum to show that it was cut
                    raise http.client.HTTPException("the answer was cut short")
            read_log(partial, None, ReadOptions())  # an error page or half a file must not enter the cache
    except (OSError, http.client.HTTPException, ValueError) as error:
        cause = "the answer is not a whole log" if isinstance(error, InputError) else error
        raise MissingDataError(
            f"{url} could not be downloaded ({cause}). Fetch it in a browser and {remedy}."
        ) from None
    return target
