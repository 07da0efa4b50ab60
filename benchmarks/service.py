"""A mock of a paid service, on loopback. It is slow, limits its callers and sometimes fails."""

import asyncio
import random
import threading
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

LATENCY_S = 0.2
FAILING_SHARE = 0.02


class Service:
    """Answers a text with the same in capitals. It never answers the first request for `hangs_on`."""

    def __init__(self, limit_per_s: float, hangs_on: str, seed: int) -> None:
        self.url, self.has_ended = "", asyncio.Event()
        self.arrivals: list[float] = []
        self.paid = Counter[str]()  # how often each text was answered
        self.refused = self.in_flight = self.most_in_flight = 0
        self._limit_per_s, self._hangs_on, self._random = limit_per_s, hangs_on, random.Random(seed)

    def busiest_second(self) -> int:
        """Return the most requests that came within any one second."""
        return max(bisect_left(self.arrivals, at + 1) - number for number, at in enumerate(self.arrivals))

    async def answer(self, request: web.Request) -> web.Response:
        self.arrivals.append(now := time.monotonic())
        text = await request.text()
        if len(self.arrivals) - bisect_left(self.arrivals, now - 1) > self._limit_per_s:
            self.refused += 1
            return web.Response(status=429, headers={"Retry-After": "1"})
        if text == self._hangs_on:
            self._hangs_on = ""
            await self.has_ended.wait()
            return web.Response(status=500)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await asyncio.sleep(LATENCY_S)
        self.in_flight -= 1
        if self._random.random() < FAILING_SHARE:
            return web.Response(status=500)
        self.paid[text] += 1
        return web.Response(text=text.upper())


@contextmanager
def running(service: Service) -> Iterator[Service]:
    """Serve from a thread for as long as the block lasts."""
    loop = asyncio.new_event_loop()
    application = web.Application()
    application.router.add_post("/", service.answer)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start())
    service.url = f"http://127.0.0.1:{runner.addresses[0][1]}/"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield service
    finally:
        loop.call_soon_threadsafe(service.has_ended.set)
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
