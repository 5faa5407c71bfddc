"""Starting and stopping viser's web server."""

import errno
import io
import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from http import HTTPStatus
from unittest.mock import patch
from urllib.parse import urlsplit

import viser
from websockets.asyncio import server as websocket_server
from websockets.http11 import Request, Response

from env.spec import InputError
from kinemimic.viewer import panel


class _PrivateServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """viser would open a public tunnel, with no login, for any browser that asks."""


def _is_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def _refuse_other_sites(
    own_name: str | None,
    connection: websocket_server.ServerConnection,
    request: Request,
    response: Response,
) -> Response | None:
    """Browsers let any page open a WebSocket, but say which page it is.

    It must be one that was loaded from the address asked for, which a tunnel may have changed. A
    site can also point its own name at loopback, so there only `own_name` and localhost will do.
    """
    origin, host = request.headers.get("Origin"), request.headers.get("Host", "").lower()
    if origin is None or response.status_code != HTTPStatus.SWITCHING_PROTOCOLS:
        return None
    name = urlsplit(f"//{host}").hostname or ""
    is_known = own_name in (None, name) or name == "localhost" or _is_address(name)
    if is_known and urlsplit(origin.lower()).netloc == host:
        return None
    return connection.respond(HTTPStatus.FORBIDDEN, "Only the viewer's own page may connect.\n")


@contextmanager
def serving(host: str, port: int) -> Iterator[viser.ViserServer]:
    """A server on exactly this address; port 0 takes any that is free."""
    # Left to itself, viser moves on from a busy port, and waits forever on a bad host.
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server((str(address[0]), port), family=family).close()
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None)
        if code in (errno.EADDRINUSE, errno.EACCES):
            state = "in use" if code == errno.EADDRINUSE else "not open to you"
            raise InputError(
                f"port {port} is {state}; give another --port, or --port 0 for any that is free"
            ) from None
        raise InputError(
            f"--host {host} is not an address of this machine; leave it out for 127.0.0.1"
        ) from None
    own_name = host.lower() if ipaddress.ip_address(address[0]).is_loopback else None
    check = partial(_refuse_other_sites, own_name)
    with (
        redirect_stdout(io.StringIO()),  # viser prints a banner, whatever `verbose` says
        # It has no option for origins either. It is listening by the time that it returns.
        patch.object(
            websocket_server, "serve", partial(websocket_server.serve, process_response=check)
        ),
    ):
        server = _PrivateServer(str(address[0]), port, label="Kinemimic", verbose=False)
    try:
        panel.set_up(server)
        yield server
    finally:
        with redirect_stdout(io.StringIO()):
            server.stop()
