import functools
import json
from pathlib import Path


@functools.cache
def weight():
    return json.loads((Path(__file__).parent / "model.json").read_text())["weight"]
