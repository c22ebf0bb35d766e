"""The names and bounds of resources, which machines and jobs share."""

MAX_MACHINE_SIZE = 10**9
MAX_AMOUNT = 2.0**60

IN_BYTES = ("memory", "ssd", "burst_buffer", "pooled_memory")
DEMANDS = (*IN_BYTES, "gpus", "power")  # what jobs may ask for besides processors and licences
BESIDE_CORES = ("memory", "gpus", "ssd")  # what a node has besides cores
LICENSE = "license_"  # the prefix of a licence's name
TYPED_GPUS = "gpus:"  # the prefix of a type of GPU, as in `gpus:a100`
GRES = "gres_"  # the prefix of a generic resource of nodes other than GPUs, as in `gres_nvme`
SITE_NAMED = (TYPED_GPUS, GRES, LICENSE)  # the prefixes of the resources that each site names itself
