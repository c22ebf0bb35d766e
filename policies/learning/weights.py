"""An agent's stored weights: a safetensors file whose header says what network they fill.

Settings refer to weights as `PATH#DIGEST`. Weights that this process holds are found by the digest alone, so a
policy or a study that keeps them works where the file is not.
"""

import dataclasses
import json
import os
import struct
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from policies.learning.design import Design, Vector, split
from sim_engine.base.errors import InputError
from sim_engine.base.files import digest_of, split_reference
from sim_engine.base.inputs import note_read

WEIGHTS_VERSION = 1
SUFFIX = ".safetensors"
MAX_PARAMETERS = 50_000_000

_KEY = "schedlab"  # in the header's metadata; one key, since the library writes several in any order
_MAX_BYTES = 4 * MAX_PARAMETERS + (1 << 20)

_held: "weakref.WeakValueDictionary[str, Weights]" = weakref.WeakValueDictionary()


class Weights:
    def __init__(self, content: bytes) -> None:
        """Use `weights_in`, which checks and registers."""
        from safetensors.numpy import load

        from policies.learning.header import design_in, read_header

        self.content, self.digest = content, digest_of(content)
        tensors = load(content)
        metadata = json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]]).get("__metadata__") or {}
        if _KEY not in metadata:
            raise InputError("it holds no agent of schedlab's")
        header = read_header(json.loads(metadata[_KEY]), WEIGHTS_VERSION)
        self.agent, self.design, self.trained = header.agent, design_in(header), header.trained
        self.settings: Mapping[str, Any] = header.settings  # of the policy that it was trained in
        if {name: tensor.shape for name, tensor in tensors.items()} != self.design.shapes:
            raise InputError("its tensors are not those of the network that it describes")
        self.vector: Vector = np.concatenate([tensors[name].ravel() for name in self.design.shapes], dtype=np.float32)
        if not np.isfinite(self.vector).all():
            raise InputError("some weights are not finite")

    def __reduce__(self) -> Any:
        return weights_in, (self.content, "the weights")

    def reference(self, path: str) -> str:
        return f"{path_in(path)}#{self.digest}"


def weights_in(content: bytes, name: str) -> Weights:
    from safetensors import SafetensorError

    if found := _held.get(digest_of(content)):
        return found
    try:
        weights = Weights(content)
    except (SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        problem = str(error).rstrip(".")[:200]
        raise InputError(f"{name} cannot be used: {problem}. Give a file that `schedlab train` wrote.") from None
    return _held.setdefault(weights.digest, weights)


def new_weights(
    agent: str, design: Design, vector: Vector, settings: Mapping[str, Any], trained: Mapping[str, Any]
) -> Weights:
    from safetensors.numpy import save

    shape = dataclasses.asdict(design)
    shape |= shape.pop("sight")._asdict()
    header = {"version": WEIGHTS_VERSION, "agent": agent, **shape, "settings": settings, "trained": trained}
    return weights_in(save(split(vector, design.shapes), {_KEY: json.dumps(header)}), f"the trained {agent}")


def path_in(reference: str) -> str:
    return split_reference(reference)[0]


def names_weights(value: Any) -> bool:
    return isinstance(value, str) and path_in(value).lower().endswith(SUFFIX)


def open_weights(reference: str, folder: str | os.PathLike[str] = "") -> Weights:
    """The weights that a path, counted from `folder`, or a reference stands for."""
    path, digest = split_reference(reference)
    if digest and (found := _held.get(digest)):
        return found
    path = os.path.join(folder, os.path.expanduser(path))
    note_read(path)
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > _MAX_BYTES:
                raise InputError(f"{path} is larger than the weights of {MAX_PARAMETERS:,} parameters, the most.")
            weights = weights_in(file.read(os.fstat(file.fileno()).st_size), path)
    except OSError as error:
        raise InputError(f"the weights {path} cannot be read: {error.strerror}.") from None
    note_read(path)
    if digest and weights.digest != digest:
        raise InputError(f"{path} has changed: its digest is {weights.digest}. Restore it, or drop '#{digest}'.")
    return weights
