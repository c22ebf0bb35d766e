"""What stands before MLflow's pages and API: a token for every request, and the store's lock for every edit."""

import asyncio
import html
import re
import secrets
from contextlib import ExitStack, suppress
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.tracking.database import turn_to_write

_REFUSAL = (
    "This MLflow is private. Open the link that `schedlab ui` has printed.\n"
    "A script gives that link's token as MLFLOW_TRACKING_TOKEN, or in the header 'Authorization: Bearer TOKEN'.\n"
)
_READS = re.compile(r"(?!.*/artifacts/).*/(search[\w-]*|graphql|ui-telemetry)")  # these are posted, and change nothing


def forwarding_page(link: str) -> str:
    """A page that opens the link. Unlike after a redirect, the browser then sees a request from the same site."""
    quoted = html.escape(link)
    return (
        f'<!doctype html><meta http-equiv="refresh" content="0; url={quoted}"><title>MLflow</title>'
        f'<a href="{quoted}">Open MLflow</a>\n'
    )


class TokenGate:
    def __init__(self, app: ASGIApp, token: str, landing: str) -> None:
        """The link `/?token=TOKEN` leads on to the path `landing`."""
        self._app, self._token, self._landing = app, token, landing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        host = request.headers.get("host", "")
        port = re.search(r":([0-9]+)$", host)
        cookie = f"schedlab-{port[1] if port else 80}"  # a browser keeps cookies by host alone
        is_link = self._is_token(request.query_params.get("token", ""))
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_script = scheme.lower() in ("bearer", "token") and self._is_token(given.strip())
        # A page on another port counts as the same site, so its requests bring the cookie too.
        is_own_page = request.headers.get("origin", f"http://{host}") == f"http://{host}"
        is_browser = is_own_page and self._is_token(request.cookies.get(cookie, ""))

        answer: Response
        if is_link and scope["type"] == "http" and scope["path"] == "/":
            headers = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
            answer = HTMLResponse(forwarding_page(self._landing), headers=headers)
            answer.set_cookie(cookie, self._token, httponly=True, samesite="strict")
        elif is_link or is_script or is_browser:
            return await self._app(scope, receive, _for_own_pages(send))
        elif scope["type"] == "http":
            answer = PlainTextResponse(_REFUSAL, 401, {"WWW-Authenticate": "Bearer"})
        else:
            return await send({"type": "websocket.close"})
        await answer(scope, receive, send)

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self._token.encode())


def _for_own_pages(send: Send) -> Send:
    """Forbid pages on other ports to embed a figure or a script. Such requests carry no Origin header to check."""

    async def marking(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message)["Cross-Origin-Resource-Policy"] = "same-origin"
        await send(message)

    return marking


class EditsInTurn:
    """An edit waits while a study is being tracked, since the database is then about to be replaced."""

    def __init__(self, app: ASGIApp, store: Path) -> None:
        self._app, self._store, self._queue = app, store, asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method", "GET") in ("GET", "HEAD", "OPTIONS") or _READS.fullmatch(scope["path"]):
            return await self._app(scope, receive, send)
        async with self._queue:
            with ExitStack() as stack:
                with suppress(OSError):  # the store is read-only, as MLflow will say
                    await asyncio.to_thread(stack.enter_context, turn_to_write(self._store))
                await self._app(scope, receive, send)
