"""Who may use the server, and how it says no."""

import hmac
from collections.abc import Mapping
from http import HTTPStatus
from ipaddress import ip_address

from voicelight.evidence.client.wire import TOKEN_VARIABLE

SHORTEST_TOKEN = 16

_CLOSE_CODES = {
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: 1009,
    HTTPStatus.INTERNAL_SERVER_ERROR: 1011,
    HTTPStatus.SERVICE_UNAVAILABLE: 1013,
}


class Refused(Exception):
    """Ends a request or a stream. The message is for the client."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def close_code(self) -> int:
        return _CLOSE_CODES.get(self.status, 1008)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Access:
    """With a token, whoever has it. Without one, programs on this machine, but no web page."""

    def __init__(self, token: str | None, *, loopback: bool) -> None:
        if not (token or loopback):
            raise ValueError(f"a server that other machines can reach needs a token: set {TOKEN_VARIABLE}")
        if token and len(token) < SHORTEST_TOKEN:
            raise ValueError(f"{TOKEN_VARIABLE} needs at least {SHORTEST_TOKEN} characters")
        self._token = token

    def check(self, headers: Mapping[str, str]) -> None:
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = given.isascii() and hmac.compare_digest(given, self._token)
            if scheme.lower() != "bearer" or not right:
                raise Refused(HTTPStatus.UNAUTHORIZED, "send the server's token as 'Authorization: Bearer'")
            return
        # A browser names the page behind every WebSocket and POST. A page whose own name was pointed at
        # this machine need not for a GET, but then that name is the Host. A proxy names its client.
        host = headers.get("host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not is_loopback(name) or any(h in headers for h in ("origin", "forwarded", "x-forwarded-for")):
            raise Refused(HTTPStatus.FORBIDDEN, f"without {TOKEN_VARIABLE}, only local programs are served")
