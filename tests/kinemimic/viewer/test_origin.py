"""Which pages may open the viewer's WebSocket. Every connection here is over loopback."""

import socket

import viser
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from kinemimic.viewer.server import serving


def is_accepted(server, host, origin):
    """`host` is the address as the browser knows it."""
    protocols = [f"viser-v{viser.__version__}"]
    with socket.create_connection(("127.0.0.1", server.get_port())) as link:
        try:
            with connect(f"ws://{host}", sock=link, origin=origin, subprotocols=protocols) as page:
                return bool(page.recv(timeout=60))
        except InvalidStatus as refusal:
            assert refusal.response.status_code == 403
            return False


def test_only_its_own_page_connects_also_through_a_tunnel():
    with serving("127.0.0.1", 0) as server:
        own = f"127.0.0.1:{server.get_port()}"
        for host in own, "localhost:9000", "[::1]:9000":
            assert is_accepted(server, host, f"http://{host}")
        assert is_accepted(server, own, None)  # a program, not a page
        for origin in "https://site.example", "http://127.0.0.1:1", f"http://{own}.example", "null":
            assert not is_accepted(server, own, origin)
        assert not is_accepted(server, "site.example:8080", "http://site.example:8080")


def test_a_viewer_that_is_open_to_the_network_goes_by_any_name():
    with serving("0.0.0.0", 0) as server:
        assert is_accepted(server, "node.example:8080", "http://node.example:8080")
        assert not is_accepted(server, "node.example:8080", "http://site.example:8080")
