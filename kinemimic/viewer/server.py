"""Starting and stopping viser's web server."""

import errno
import io
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import viser

from env.spec import InputError
from kinemimic.viewer import panel


class _PrivateServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """viser would open a public tunnel, with no login, for any browser that asks."""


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
    with redirect_stdout(io.StringIO()):  # viser prints a banner, whatever `verbose` says
        server = _PrivateServer(str(address[0]), port, label="Kinemimic", verbose=False)
    try:
        panel.set_up(server)
        yield server
    finally:
        with redirect_stdout(io.StringIO()):
            server.stop()
