"""Draw each kind of figure once in a run of the tests, since drawing takes most of a small study's time.

A report still builds all of its figures. One that is of a kind that any process has drawn gets that drawing's bytes.
"""

import hashlib
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder

FOLDER = "SCHEDLAB_TEST_DRAWINGS"  # the variable that says where drawings are kept. Without it, all are drawn.
ABOUT_REPORTS = "test_report.py", "test_print.py"  # these draw everything


def _axis_kind(axis):
    formatter, (low, high) = axis.get_major_formatter(), axis.get_data_interval()
    code = getattr(getattr(formatter, "func", formatter), "__qualname__", type(formatter).__name__)
    return axis.get_scale(), code, bool(low < high), bool(low > 0)


def kind_of(figure):
    """What could make drawing fail: the types of artists, the scales, empty ranges and unusual characters."""
    panels, texts = set(), [text for legend in figure.legends for text in legend.get_texts()]
    for axes in figure.axes:
        artists = sorted({type(artist).__name__ for artist in axes.get_children()})
        panels.add(repr((artists, _axis_kind(axes.xaxis), _axis_kind(axes.yaxis))))
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts]
    unusual = {letter for text in texts for letter in text.get_text() if letter in "$\\" or not letter.isascii()}
    return repr((sorted(panels), bool(figure.legends), sorted(unusual)))


def _once(render):
    def render_once(figure, file_type):
        if FOLDER not in os.environ or any(map(os.environ.get("PYTEST_CURRENT_TEST", "").__contains__, ABOUT_REPORTS)):
            return render(figure, file_type)
        kind = vars(figure).setdefault("_kind", kind_of(figure))  # drawing may change it
        path = os.path.join(os.environ[FOLDER], f"{hashlib.sha256(kind.encode()).hexdigest()}.{file_type}")
        with suppress(OSError), open(path, "rb") as file:
            return file.read()
        drawing = render(figure, file_type)
        with suppress(OSError):
            with open(partial := f"{path}.{os.urandom(8).hex()}", "wb") as file:
                file.write(drawing)
            os.replace(partial, path)
        return drawing

    return render_once


class _Finder:
    """Changes the module that writes pages as it is imported, which most processes never do."""

    def find_spec(self, name, path, target=None):
        if name != "sweeps.report.page" or not (spec := PathFinder.find_spec(name, path)):
            return None
        execute = spec.loader.exec_module

        def execute_and_change(module):
            execute(module)
            module.render = _once(module.render)

        spec.loader.exec_module = execute_and_change
        return spec


def install():
    sys.meta_path.insert(0, _Finder())
