"""How compiled code shares state with Python. No other folder touches Numba's internals."""

from sim_engine.native.block import ROOM, Block, Floats, Ints, Stage, Stages, floats, ints
from sim_engine.native.intrinsics import block_address, call_address, call_python, call_stage, cast, move
from sim_engine.native.kernel import Kernel, address_of, allocating, compiled, inlined, shared, specialize
