"""One rule turns the bytes of users' text files into text."""

import pytest

from policies.plugins import Plugin
from policies.slurm.conf import read_text
from sim_engine.base.errors import InputError
from sim_engine.tables.lines import open_log


def read_as_a_log(path):
    with open_log(path) as source:
        return source.text()


@pytest.mark.parametrize("read", [read_text, read_as_a_log])
def test_every_reader_decodes_alike(read, tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"\xef\xbb\xbfa=\xc3\xa9\r\nb=\xe9\rc=1\n")
    assert read(path) == "a=\xe9\nb=\ufffd\nc=1\n"
    path.write_bytes("a=1\n".encode("utf-16"))
    with pytest.raises(InputError, match=r"file is not UTF-8 text; it may be UTF-16.*Save it as UTF-8"):
        read(path)


def test_a_policy_file_is_decoded_as_python_decodes_it(tmp_path):
    path = tmp_path / "mine.py"
    path.write_bytes(b"# coding: latin-1\r\nNAME = 'caf\xe9'\r\n")
    program = Plugin.read(path).program
    assert program.run("declared_encoding").NAME == "caf\xe9"
    program.unload()
    path.write_bytes(b"NAME = 'caf\xe9'\n")
    with pytest.raises(InputError, match=r"mine\.py cannot be read .* Save it as UTF-8"):
        Plugin.read(path)
