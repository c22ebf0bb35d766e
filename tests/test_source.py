"""Rules for the source that Ruff does not have."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = "schedlab", "sim_engine", "policies", "sweeps", "orchestrator", "benchmarks"


def texts_times_conditions(source):
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Mult)
        and (isinstance(node.left, ast.JoinedStr) or isinstance(getattr(node.left, "value", None), str))
        and (
            isinstance(node.right, ast.Compare | ast.BoolOp)
            or ast.unparse(node.right).startswith(("bool(", "any(", "all(", "not ", "is_", "has_"))
        )
    ]


def test_no_text_is_multiplied_by_a_condition():
    assert texts_times_conditions('"s" * (n > 1)\n" " * width\nf"{n}" * bool(n)') == [1, 3]
    found = {path: texts_times_conditions(path.read_text()) for name in FOLDERS for path in (ROOT / name).rglob("*.py")}
    assert {path: lines for path, lines in found.items() if lines} == {}
