import pytest

from sim_engine import read_workload


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Read a text or bytes as a log whose name says nothing of its format."""
    path = tmp_path_factory.mktemp("logs") / "my.log"

    def read(content, *machine_size, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_workload(path, *machine_size, **options)

    return read
