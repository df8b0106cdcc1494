"""Keeps other web sites out. Any page in the reader's browser can send a request to this machine."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 65_536
PAGE = "/review"

# Any port, since a tunnel may end on another. Any other name could be a site that has pointed its DNS here.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """ASGI middleware that admits only the server's own page, and programs on this machine."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = scope["type"] == "http" and _refusal(scope)
        answer = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self.app
        await answer(scope, receive, send_with_headers)


def _refusal(scope: Scope) -> tuple[int, str] | None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):
        return 403, f"The host {host!r:.80} is refused. Open the server as 127.0.0.1 or localhost."
    is_link_to_page = (scope["method"], scope["path"], headers.get("sec-fetch-dest")) == ("GET", PAGE, "document")
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link_to_page
    if is_foreign or headers.get("origin") not in (None, f"http://{host}"):
        return 403, f"Requests from another web site are refused. Use the page at {PAGE}."
    if "transfer-encoding" in headers:
        return 411, "The request does not state its length. Send it with a Content-Length."
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return 413, f"The request is over the limit of {MAX_BODY_BYTES:,} bytes. Images come from the data alone."
    return None
