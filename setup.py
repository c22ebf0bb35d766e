"""What pyproject.toml cannot say: beside the packages that are found, conf/ is installed inside one of them."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(include=["schedlab", "sim_engine*", "policies*", "sweeps*", "orchestrator*"]),
        "orchestrator.conf",
    ],
    package_dir={"orchestrator.conf": "conf"},
)
