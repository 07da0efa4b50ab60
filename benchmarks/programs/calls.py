"""Asks the service at URL about each line. OPTIONS are further keywords of `map`, as JSON."""

import json
import sys

import aiohttp

import mapreduce as mr

source, output, url, options = sys.argv[1:]


class Ask:
    def __init__(self) -> None:
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True)

    async def __call__(self, line: str) -> str:
        async with self.session.post(url, data=line) as response:
            return await response.text()


answers = mr.read_text(source).map(Ask, retries=6, record_timeout=5, **json.loads(options))
print(answers.write_text(output).engine)
