"""The password or token in a tracking server's address.

It is removed when the address is read and kept only here, so code that prints, stores or sends a study never has it.
"""

import base64
import re
from typing import NamedTuple
from urllib.parse import unquote

from sim_engine.base.errors import InputError

VARIABLES = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")
LOGIN_ADVICE = "schedlab stores no password: set {} and {}, or {}.".format(*VARIABLES)

_TOKEN_KEYS = ("token", "access_token")

# People write passwords with / ? # and @ as they are, and `urlsplit` would take a part for the host or the path.
_ADDRESS = re.compile(
    r"""(?P<scheme>https?://)
        (?: (?! (?:[\w.-]+ | \[[\w:]+\]) (?::\d+)? [/?] )  # after a host, an @ is part of the path
            (?P<login>.*?) @ (?= [^@]*$ | [\w-]+ [.:] [\w.:-]+ [/?] )
        )?
        (?P<place>[^?\#]*) (?:\? (?P<query>[^\#]*))? .*""",
    re.VERBOSE | re.DOTALL,
)


class Login(NamedTuple):
    user: str = ""
    password: str = ""
    token: str = ""

    @property
    def variables(self) -> dict[str, str]:
        """The login as the environment variables that MLflow reads."""
        return {name: value for name, value in zip(VARIABLES, self, strict=True) if value}

    @property
    def secrets(self) -> list[str]:
        """Each form in which an HTTP request may hold the password or token."""
        header = base64.b64encode(f"{self.user}:{self.password}".encode()).decode() if self.password else ""
        return [text for text in (header, self.password, self.token) if text]


_logins: dict[str, Login] = {}


def without_login(uri: str) -> str:
    """Return the server's plain address, and keep its login for `login_at`. No message quotes any part of `uri`."""
    if not (parts := _ADDRESS.fullmatch(uri.strip())):
        raise InputError("the MLflow address must start with http:// or https://, as in https://mlflow.example.org.")
    address = parts["scheme"] + parts["place"]
    user, _, password = (parts["login"] or "").partition(":")
    query = dict(pair.partition("=")[::2] for pair in (parts["query"] or "").split("&"))
    token = next((value for key, value in query.items() if key.lower() in _TOKEN_KEYS), "")
    if any(login := Login(unquote(user), unquote(password), unquote(token))):
        _logins[address.rstrip("/")] = login
    return address


def login_at(address: str) -> Login:
    """The login that `without_login` removed from this address. It is empty if there was none."""
    return _logins.get(address.rstrip("/"), Login())


def forget_logins() -> None:
    _logins.clear()
