"""The file that is written for a notebook's parts computes what the notebook does, and its slices miss nothing."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim_engine import InputError
from sim_engine.programs.declarations import DECLARED, Call, Declaration, PartName
from sim_engine.programs.session.script import digest_of_value, script_of
from sim_engine.programs.slices import Slices

# Each defines `f`, and sets `K` to 2 in some way on which `f(3)` depends.
CELLS = {
    "helpers": "import math as m\nK = 2\ndef g(x): return m.sqrt(x) * K\ndef f(x): return [g(y) for y in range(x)]",
    "submodule": "import xml.sax.saxutils\nK = 2\ndef f(x): return xml.sax.saxutils.escape('<' * K * x)",
    "default": "K = 2\ndef f(x, k=K, *, j=[K]): return x * k * j[0]\nK = 99",
    "closure": "def make(k):\n    def f(x): return k if x == 0 else x + f(x - 1)\n    return f\nK = 2\nf = make(K)",
    "lambdas": "K = 2\ng, h = lambda x: x + K, lambda x: -x\nf = lambda x: g(x) * h(x)",
    "mutual": "K = 2\ndef g(x): return f(x - 1)\ndef f(x): return g(x) + 1 if x else K",
    "old version": "K = 2\ndef g(x): return K\nold = g\ndef g(x): return 7\ndef f(x): return old(x), g(x)",
    "decorated": """
        import functools
        K = 2
        def twice(g):
            @functools.wraps(g)
            def wrapper(x): return 2 * g(x)
            return wrapper
        @twice
        def g(x): return g(x - 1) + 1 if x else K
        @functools.cache
        def h(x): return x + K
        p = functools.partial(pow, K)
        def f(x): return g(x), h(x), p(x), g.__name__""",
    "classes": """
        import dataclasses, enum, typing
        K = 2
        class Kind(enum.IntEnum):
            A = K
        class Pair(typing.NamedTuple):
            a: int
            b: int = 5
            def both(self): return self.a + self.b
        @dataclasses.dataclass(frozen=True)
        class Config:
            pair: Pair
            more: list = dataclasses.field(default_factory=list)
            @property
            def total(self): return self.pair.both() + len(CONFIG.more)
        class Base:
            __slots__ = ("own",)
            scale = 10
            def get(self): return self.scale * self.own
        class Child(Base):
            def __init__(self): self.own, self.__secret = 4, 1
            def get(self): return super().get() + self.__secret + self.fixed()
            @staticmethod
            def fixed(): return 1000
        CONFIG, CHILD, KIND = Config(Pair(K)), Child(), Kind.A
        def f(x): return CONFIG.total, repr(CONFIG), CHILD.get(), Child().get(), int(KIND), KIND is Kind.A""",
    "shared and circular": """
        import collections
        K = 2
        inner = [K]; TABLE = {"a": inner, "b": inner, "set": {"x", "y"}}; TABLE["self"] = TABLE
        ALIAS, COUNTS = TABLE, collections.defaultdict(lambda: float("inf"), a=float("nan"))
        def f(x):
            same = TABLE["a"] is TABLE["b"], ALIAS is TABLE["self"]
            return same, TABLE["a"], sorted(TABLE["set"]), COUNTS["b"], repr(COUNTS["a"])""",
    "arrays": """
        import numpy as np, pyarrow as pa
        K = 2
        W, T, R = np.arange(600.0).reshape(2, -1).T * K, pa.table({"a": ["x", None]}), np.random.default_rng(K)
        S, total = np.float32(1.5), np.sum
        def f(x): return float(total(W[x]) * S), T.to_pylist(), R.bit_generator.state, np.add(1, 2).item()""",
    "shadowed built-ins": "K = 2\nset = type = 1\nS = {K}\ndef f(x): return max(S) + set + type",
}


def written(function):
    """The text for a declaration that only hands the function over, and the function that running the text gives."""
    text = script_of([Declaration(id, (Call((function,), {}),), "", "", sources={PartName("order", "f"): "cell"})]).text
    *body, last = text.rstrip().split("\n")
    exec("\n".join(body), names := {"__name__": "builtins"})
    return text, eval(last.partition("(")[2][:-1], names)


@pytest.mark.parametrize("has_source", [True, False], ids=["source", "bytecode"])
@pytest.mark.parametrize("name", CELLS)
def test_the_text_computes_the_same_and_changes_with_a_global(notebook, name, has_source):
    texts = []
    for cell in (CELLS[name], CELLS[name].replace("K = 2", "K = 4"), "\n\n" + CELLS[name] + "  # moved down"):
        notebook.run(cell, has_source)
        text, copy = written(notebook.main.f)
        assert copy(3) == notebook.main.f(3)
        assert copy.__globals__ is not vars(notebook.main)
        texts.append(text)
    assert texts[2] == texts[0] != texts[1]


@pytest.mark.slow
def test_a_fitted_model_and_a_data_frame_need_no_pickle(notebook):
    notebook.run("""
        import numba, pandas
        from sklearn.tree import DecisionTreeRegressor
        MODEL = DecisionTreeRegressor(random_state=0).fit([[1], [5]], [10, 50])
        FRAME = pandas.DataFrame({"user": ["a", "b"], "share": [0.5, 2.0]}).set_index("user")
        @numba.njit(fastmath=True)
        def double(x): return 2 * x
        def f(x): return MODEL.predict([[x]])[0] * FRAME.share["b"], double.targetoptions, double.py_func(x)
    """)
    text, copy = written(notebook.main.f)
    assert copy(4) == notebook.main.f(4)
    assert "pickle.load" not in text


_PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(max_size=300)
_NESTED = st.recursive(_PLAIN, lambda own: st.lists(own) | st.tuples(own) | st.dictionaries(st.text(), own))


@given(_NESTED)
@settings(max_examples=60)
def test_any_plain_value_comes_back(value):
    assert repr(written(value)[1]) == repr(value)


def test_a_users_module_has_the_values_and_the_code_that_it_has_in_memory(notebook, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "session_tools.py").write_text("K = 1\ndef g(x):\n    return K * x\ndef h(x):\n    return 5\n")
    notebook.run("import session_tools as tools\ntools.K = 2\ndef f(x): return tools.g(x), tools.h(x)")
    (tmp_path / "session_tools.py").write_text("K = 1\ndef g(x):\n    return K * x\ndef h(x):\n    return 600\n")
    function, original = notebook.main.f, sys.modules["session_tools"]
    declaration = Declaration(id, (Call((function,), {}),), "", "", sources={PartName("order", "f"): ""})
    text = script_of([declaration]).text
    del sys.modules["session_tools"]
    exec(text, names := {})
    assert sys.modules.pop("session_tools") is not original
    assert names["f"](3) == (6, 5)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("LOG = (n for n in [1])", "global LOG, which holds an object of the type generator"),
        ("LOG = 'a://b:c@d'", "token"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(notebook, value, words):
    notebook.run(f"{value}\n@schedlab.order(compiled=False)\ndef mine(job): return LOG")
    with pytest.raises(InputError, match=f"the order 'mine' uses .*{words}"):
        script_of([DECLARED["order", "mine"]])


def test_equal_states_have_equal_digests():
    assert digest_of_value({"a": {1, 2}}) == digest_of_value({"a": {2, 1}}) != digest_of_value({"a": {1, 3}})
    assert digest_of_value(n for n in ()) is None


FILE = """
import math
from schedlab import order
TABLE = {"a": 1}
def helper(x): return TABLE["a"] * math.log(x)
@order
def mine(job): return helper(job.size)
"""


def slice_of_mine(text):
    lines = text.split("\n")
    declaring = [number for number, line in enumerate(lines, 1) if line.startswith(("@order", "preset("))]
    return Slices(text, declaring, ["tools"], False).text_for(declaring[0])


@pytest.mark.parametrize(
    "more",
    [
        "# a comment",
        "import numpy as np\nW = np.array([1, 2])\n@order(name='b')\ndef other(job): return helper(W[0])",
        "from schedlab import preset\npreset('p', {'order': 'mine'})",
        "class Tools:\n    x = 1\n    @staticmethod\n    def f(): pass",
        "job = 3\nif __name__ == '__main__':\n    TABLE = {}",
    ],
)
def test_other_definitions_leave_a_slice_as_it_is(more):
    assert slice_of_mine(FILE + more) == slice_of_mine(FILE)


@pytest.mark.parametrize(
    "more",
    [
        "TABLE['a'] = 2",
        "TABLE = {'a': 2}",
        "TABLE |= {'a': 2}",
        "unused = TABLE.pop('a')",
        "def helper(x): return 0",
        "from numpy import log as helper",
        "import numpy as math",
        "from other import *",
        "import tools",
        "def f(): TABLE.clear()\nunused = f()",
        "def register(f): TABLE['a'] = f()\n@register\ndef two(): return 2",
        "def unused(x=TABLE.clear()): pass",
        "class Unused:\n    x = TABLE.clear()",
        "for key in 'a':\n    TABLE[key] = 2",
        "import numpy as np\nunused = np.random.rand()",
        "math.log = abs",
    ],
)
def test_whatever_can_reach_a_part_changes_its_slice(more):
    assert slice_of_mine(FILE + more) != slice_of_mine(FILE)


def test_a_part_that_looks_names_up_depends_on_the_whole_file():
    text = FILE.replace("helper(job.size)", "globals()['late']") + "late = {}"
    assert slice_of_mine(text) != slice_of_mine(text.replace("late = {}", "late = 1"))
