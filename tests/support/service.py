"""A service on loopback that is slow, limits its callers and fails, and that logs every request."""

import asyncio
import json
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager


class Service:
    """Answers each line `name` with the line `status NAME`, where the status is 200 unless `faults` has one.

    `faults` gives a name the statuses of its first requests. 0 stands for never answering. While `is_open` is
    clear, answers wait.
    """

    def __init__(self, latency_s):
        self.latency_s, self.faults = latency_s, {}
        self.requests = []  # the time and name of each
        self.in_flight = self.most_in_flight = 0
        self.is_open = threading.Event()
        self.is_open.set()

    @property
    def asked(self):
        return Counter(name for _, name in self.requests)

    async def _answer(self, reader, writer):
        name = json.loads(await reader.readline())
        self.requests.append((time.monotonic(), name))
        status = self.faults[name].pop(0) if self.faults.get(name) else 200
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        with closing(writer):
            await (asyncio.sleep(self.latency_s) if status else reader.read())
            while not self.is_open.is_set():
                await asyncio.sleep(0.01)
            self.in_flight -= 1
            writer.write(f"{status} {str(name).upper()}\n".encode())


@contextmanager
def running_service(latency_s=0.0):
    service, loop = Service(latency_s), asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(service._answer, "127.0.0.1", backlog=4096))
    service.port = server.sockets[0].getsockname()[1]
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def stop():
        server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    try:
        yield service
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Refused(Exception):
    """The service has not answered with 200. For 429 it asks for a pause."""

    def __init__(self, status):
        super().__init__(status)
        self.retry_after = {"429": 0.5, "503": 0.001}.get(status)


def _result(line):
    status, answer = line.decode().split()
    if status != "200":
        raise Refused(status)
    return answer


class Ask:
    """Asks the service about a record."""

    def __init__(self, port):
        self.port = port

    async def __call__(self, name):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            writer.write(json.dumps(name).encode() + b"\n")
            return _result(await reader.readline())
        finally:
            writer.close()


class AskAndWait(Ask):
    def __call__(self, name):
        import socket

        with (
            socket.create_connection(("127.0.0.1", self.port)) as connection,
            connection.makefile("rb") as file,
        ):
            connection.sendall(json.dumps(name).encode() + b"\n")
            return _result(file.readline())
