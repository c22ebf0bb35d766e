"""A password in an address is taken out as it is read, and no message shows it."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.provenance import recorded_command
from sim_engine.base.errors import InputError, without_secrets
from sweeps.study.logins import Login, forget_logins, login_at, without_login
from tests.support.studies import write_study

PLACES = st.sampled_from(["mlflow.example.org", "127.0.0.1:5000", "[::1]:80/", "node7/mlflow"])
PASSWORDS = st.text("ab:/?#@[]&= '\"\\é", max_size=12).map(lambda text: f"S{text}S")


@given(PLACES, PASSWORDS, st.booleans())
def test_any_password_is_taken_out_whole(place, password, is_encoded):
    forget_logins()
    uri = f"https://ada:{quote(password, safe='') if is_encoded else password}@{place}"
    assert without_login(uri) == f"https://{place}"
    assert login_at(f"https://{place}") == Login("ada", password)
    assert "S" not in without_secrets(f"tracking.uri={uri}") + str(InputError(f"it is {uri!r}."))


@given(st.text("ab1.:/?#@[]&=% \n"))
def test_any_address_that_the_first_release_stored_is_still_read(text):
    assert without_login(f"http://{text}").startswith("http://")


@pytest.mark.parametrize(
    ("uri", "address", "login"),
    [
        ("https://hub.org/user/ada@lab.org/proxy/5000/", "https://hub.org/user/ada@lab.org/proxy/5000/", Login()),
        ("https://ada:x@hub.org/user/ada@lab.org/", "https://hub.org/user/ada@lab.org/", Login("ada", "x")),
        ("http://host:5000/?a=b&Token=c%2Bd+e#/runs", "http://host:5000/", Login(token="c+d+e")),
        ("http://host?key=secret", "http://host", Login()),
    ],
)
def test_addresses(uri, address, login):
    forget_logins()
    assert (without_login(uri), login_at(address)) == (address, login)


@pytest.mark.parametrize(
    "text", ["https://example.org/logs/a.swf is gone. Write to ada@example.org.", "Did you mean 'gpu:a100@2'?"]
)
def test_other_text_is_left_alone(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize(
    "arguments",
    [
        ["--set", "tracking.uri=postgresql://ada:hunter2@db/mlflow"],
        ["--set", "tracking.uri=ada:hunter2@db"],
        ["--set", f"tracking=https://ada:hunter2{'x' * 80}@mlflow.example.org"],
        ["--set", "tracking.uri=[https://ada:hunter2@mlflow.example.org]"],
        ["--set", "tracking.uri https://ada:hunter2@mlflow.example.org"],
        ["--set", "tracking={uri:https://ada:hunter2@mlflow.example.org}"],
        ["--set", "tracking=https://mlflow.example.org?token=hunter2"],
    ],
)
def test_a_mistake_is_reported_without_the_password(schedlab, tmp_path, arguments):
    output = schedlab("sweep", write_study(tmp_path), "--dry-run", *arguments, status=2)
    assert "hunter2" not in output.out + output.err


def test_the_recorded_command_has_no_secret(monkeypatch):
    arguments = ["--address=ray://head:10001?token=hunter2", "ada:hunter2@10.0.0.1:6379", "head:6379?token=hunter2"]
    monkeypatch.setattr("sys.argv", ["schedlab", *arguments])
    assert recorded_command() == ["--address=ray://head:10001?***", "***@10.0.0.1:6379", "head:6379?***"]
