"""Who may talk to the viewer: a page that it served itself, to someone who has its token."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1_000_000

# Any port, since an SSH tunnel may end on another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
# OpenSeadragon adds a style element, and decodes tiles in a worker made from a blob.
_POLICY = (
    b"default-src 'none'; script-src 'self'; connect-src 'self'; worker-src blob:; "
    b"img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; base-uri 'none'; "
    b"form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"cache-control", b"no-store"),  # patients' slides stay out of the browser's disk cache
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Guard:
    """The token is the path's first part. A cookie would also go to every other local port."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.token = secrets.token_urlsafe(24)
        self._ticket: str | None = None

    def new_ticket(self) -> str:
        """A stand-in that works once, for a command line that other users can read."""
        self._ticket = secrets.token_urlsafe(24)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        answer: ASGIApp = self._own_answer(scope) or self._app
        await answer({**scope, "root_path": f"/{self.token}"}, receive, send_guarded)

    def _own_answer(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if not _LOOPBACK.fullmatch(host) or origin not in (None, f"http://{host}"):
            return PlainTextResponse("The viewer answers only its own page, on localhost.", 403)
        first, slash, _ = scope["path"].removeprefix("/").partition("/")
        if self._ticket and secrets.compare_digest(first.encode(), self._ticket.encode()):
            self._ticket = None
            return RedirectResponse(f"/{self.token}/")
        if not secrets.compare_digest(first.encode(), self.token.encode()):
            return PlainTextResponse("Open the whole address that the viewer printed.", 403)
        if not slash:
            return RedirectResponse(f"/{self.token}/")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"Send up to {MAX_BODY_BYTES:,} bytes, with a length.", 413)
        return None
