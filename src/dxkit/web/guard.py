"""Who may talk to the page: this machine's own browser, or whoever has the token."""

import ipaddress
import secrets
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse

MAX_BYTES = 256 << 20
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src data:; connect-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
OPEN_PATHS = ("/", "/page.js", "/page.css")
"""These say nothing of the model, and the browser needs them to send the token."""


@dataclass
class Guard:
    host: str
    token: str | None

    async def __call__(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        if refusal := self._refusal(request):
            response: Response = JSONResponse({"problems": [refusal[1]]}, refusal[0])
        else:
            response = await call_next(request)
        response.headers.update(HEADERS)
        return response

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers = request.headers
        host = headers.get("host", "")
        if not self._is_ours(host):
            return 400, "This page does not answer to that host name."
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return 403, "Requests from other sites are refused."
        given = headers.get("authorization", "").removeprefix("Bearer ").encode()
        protected = self.token and request.scope["path"] not in OPEN_PATHS
        if protected and not secrets.compare_digest(given, str(self.token).encode()):
            return 401, "The token is missing or wrong. Open the whole address that was printed."
        if "transfer-encoding" in headers:
            return 411, "A request must state its length."
        if int(headers.get("content-length", 0)) > MAX_BYTES:
            return 413, f"An upload may have at most {MAX_BYTES >> 20} MB. Use `dxkit predict`."
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but cannot own an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if is_loopback(self.host):
            return is_loopback(name)
        known = (self.host.lower(), "localhost", socket.gethostname().lower())
        return name in known or _address(name) is not None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
