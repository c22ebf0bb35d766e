"""How compiled code shares state with Python. No other folder touches Numba's internals."""

from sim_engine.native.arrays import ROOM, floats, ints
from sim_engine.native.block import Block, Floats, Ints, Stage, Stages
from sim_engine.native.intrinsics import block_address, call_address, call_python, call_stage, cast, move, parameters
from sim_engine.native.kernel import Kernel, address_of, allocating, compiled, inlined, methods, shared, specialize

__all__ = [
    "ROOM",
    "Block",
    "Floats",
    "Ints",
    "Kernel",
    "Stage",
    "Stages",
    "address_of",
    "allocating",
    "block_address",
    "call_address",
    "call_python",
    "call_stage",
    "cast",
    "compiled",
    "floats",
    "inlined",
    "ints",
    "methods",
    "move",
    "parameters",
    "shared",
    "specialize",
]
