"""The detectors, on generated readings and on the heat equation."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv

from sim_engine import find_faults
from sim_engine.base.units import DAY
from sim_engine.models.detection.bit_flips import flip_bits
from sim_engine.models.detection.readings import read_readings
from sim_engine.models.detection.synthetic import generate_readings

SEEDS = range(1, 6)
METHODS = ("void", "peers", "distance", "mahalanobis")


def main() -> None:
    scores: dict[str, list[list[float]]] = {method: [] for method in METHODS}
    with tempfile.TemporaryDirectory() as folder:
        for seed in SEEDS:
            pyarrow.csv.write_csv(generate_readings({"seed": seed})[0], path := Path(folder, "readings.csv"))
            readings = read_readings(path)
            for method in METHODS:
                scores[method].append(list(find_faults(readings, {"method": method}).scores(since=DAY).values()))
    print(f"Generated readings, {len(SEEDS)} seeds: sensitivity (range), specificity, faults found")
    for method, rows in scores.items():
        sensitivity, specificity, faults, found = np.array(rows).T
        spread = f"({sensitivity.min():.2f} to {sensitivity.max():.2f})"
        counts = f"{found.sum():.0f} of {faults.sum():.0f}"
        print(f"{method:14}{sensitivity.mean():.2f} {spread}  {specificity.mean():.4f}  {counts}")
    print("\nBit flips in the heat equation: recall, that of harmful flips, false alarms")
    for name, item in flip_bits()["detectors"].items():
        print(f"{name:24}{item['recall']:8.1%}{item['harmful_recall']:8.1%}{item['false_alarms']:8.2%}")
