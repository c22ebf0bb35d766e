"""An agent's stored weights: a safetensors file whose header says what network they fill.

Settings refer to weights as they do to any input file, by `PATH#DIGEST` (see `sim_engine.base.files`).
"""

import dataclasses
import json
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from safetensors import SafetensorError
from safetensors.numpy import load, save

from policies.learning.design import Design, HorizonWeights, NetworkName, Vector, Widths, split
from policies.learning.observations import MAX_FEATURES, ObservationName, ObservationSpec, Slots, WindowSize
from policies.learning.signals import feature_named
from policies.registry import FEATURES
from sim_engine.base.documents import Section, Whole, validate
from sim_engine.base.errors import InputError, excerpt
from sim_engine.base.files import DataFile, hold_file, open_file, split_reference

# Version 2 adds `features`, and 3 the setting `HORIZON`. Weights get the lowest that holds them, for older releases.
WEIGHTS_VERSION = 3
HORIZON = "backfill.horizon"
SUFFIX = ".safetensors"

_KEY = "schedlab"  # the only key of the metadata, because the library writes several keys in any order


class WeightsHeader(Section):
    version: Whole
    """The version of the format."""
    agent: str = Field(max_length=100)
    """The name of the agent that was trained."""
    network: NetworkName
    hidden: Widths
    pair_filter: bool
    observation: ObservationName
    window: WindowSize
    slots: Slots
    resources: tuple[str, ...] = Field(min_length=1)
    features: dict[str, str] = Field(default_factory=dict, max_length=MAX_FEATURES)
    """The user's features that it observes, in order, each with a hash of its code."""
    objectives: tuple[str, ...]
    horizon_weights: HorizonWeights
    settings: dict[str, str | bool | int | float]
    """The settings of the policy in which the agent was trained."""
    trained: dict[str, Any]
    """The workloads, rewards, seed and update that the weights come from. Only people read this."""

    def design(self) -> Design:
        spec = ObservationSpec(self.observation, self.window, self.slots, self.resources, tuple(self.features))
        return Design(self.network, self.hidden, spec, self.pair_filter, self.objectives, self.horizon_weights)


class Weights:
    """The parsed content of a file of weights. While this object lives, the file is found by its digest alone."""

    def __init__(self, file: DataFile) -> None:
        self.file, self.content, self.digest, self.reference = file, file.content, file.digest, file.reference
        try:
            self._parse(file.content)
        except (SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
            problem = f"{file.path} cannot be used: {str(error).rstrip('.')[:200]}."
            raise InputError(f"{problem} Give a file that `schedlab train` wrote.") from None

    def _parse(self, content: bytes) -> None:
        tensors = load(content)
        metadata = json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]]).get("__metadata__") or {}
        if _KEY not in metadata:
            raise InputError("it holds no agent of schedlab's")
        keys = json.loads(metadata[_KEY])
        if isinstance(keys, dict) and (version := keys.get("version")) not in range(1, WEIGHTS_VERSION + 1):
            raise InputError(f"it has version {excerpt(version)}, and this schedlab reads up to {WEIGHTS_VERSION}")
        header = validate(WeightsHeader, keys)
        self.agent, self.design, self.settings = header.agent, header.design(), header.settings
        self.features = header.features
        if {name: tensor.shape for name, tensor in tensors.items()} != self.design.shapes:
            raise InputError("its tensors are not those of the network that it describes")
        self.vector: Vector = np.concatenate([tensors[name].ravel() for name in self.design.shapes], dtype=np.float32)
        if not np.isfinite(self.vector).all():
            raise InputError("some weights are not finite")

    def check_features(self, path: str) -> None:
        """Refuse to run unless each feature is declared, and computes what it did in training."""
        for name, digest in self.features.items():
            start = f"{path} was trained with your feature {excerpt(name)}"
            if name not in FEATURES:
                remedy = "Name its file in 'plugins' or --plugin, or load it with schedlab.load."
                raise InputError(f"{start}, which is not declared here. {remedy}")
            if (found := feature_named(name)).digest != digest:
                raise InputError(
                    f"{start}, but the one at {found.code.place_of()} has other code or data. Use the one from "
                    "training, of which the study's folder keeps a copy in inputs/, or train again."
                )

    def __reduce__(self) -> Any:
        return weights_in, (self.content, str(self.file.path))


def open_weights(reference: str, folder: str | os.PathLike[str] = "") -> Weights:
    """The weights that a path, relative to `folder`, or a `PATH#DIGEST` stands for."""
    return open_file(reference, folder).parsed(Weights)


def weights_in(content: bytes, name: str) -> Weights:
    return hold_file(Path(name), content).parsed(Weights)


def new_weights(
    agent: str, design: Design, vector: Vector, settings: Mapping[str, Any], trained: Mapping[str, Any]
) -> Weights:
    shape = dataclasses.asdict(design)
    shape |= shape.pop("spec")._asdict()
    if features := {name: feature_named(name).digest for name in shape.pop("features")}:
        shape["features"] = features
    version = WEIGHTS_VERSION if HORIZON in settings else 2 if features else 1
    header = {"version": version, "agent": agent, **shape, "settings": settings, "trained": trained}
    return weights_in(save(split(vector, design.shapes), {_KEY: json.dumps(header)}), f"the trained {agent}")


def path_in(reference: str) -> str:
    return split_reference(reference)[0]


def names_weights(value: Any) -> bool:
    return isinstance(value, str) and path_in(value).lower().endswith(SUFFIX)
