"""A loopback relay that delays what a server sends, as a tunnel to a far cluster does."""

import asyncio
from contextlib import contextmanager, suppress


@contextmanager
def delayed(server, seconds):
    """Runs on the viser server's own event loop, and gives the relay's port."""
    loop = server.get_event_loop()

    async def pass_on(reader, writer, delay):
        with suppress(ConnectionError):
            while chunk := await reader.read(2**20):
                loop.call_later(delay, writer.write, chunk)
        loop.call_later(delay, writer.close)

    async def relay(from_browser, to_browser):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server.get_port())
        await asyncio.gather(
            pass_on(from_browser, to_server, 0), pass_on(from_server, to_browser, seconds)
        )

    starting = asyncio.start_server(relay, "127.0.0.1", 0)
    listener = asyncio.run_coroutine_threadsafe(starting, loop).result()
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(listener.close)
