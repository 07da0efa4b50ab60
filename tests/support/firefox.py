"""A stock Firefox, which Playwright cannot drive, through its own Marionette protocol."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.support.programs import until

# It picks a free port, and can reach no host by name.
PREFERENCES = 'user_pref("marionette.port", 0);\nuser_pref("network.dns.disabled", true);\n'


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # its greeting
        self.command("NewSession")

    def command(self, name, **parameters):
        request = json.dumps([0, 0, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(request), request))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value")

    def evaluate(self, expression):
        return self.command("ExecuteScript", script=f"return {expression}", args=[])

    def text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).textContent")

    def press(self, key):
        strokes = [{"type": stroke, "value": key} for stroke in ("keyDown", "keyUp")]
        self.command("PerformActions", actions=[{"type": "key", "id": "keys", "actions": strokes}])

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)).isdigit():
            length += digit
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(program, profile):
    (profile / "user.js").write_text(PREFERENCES)
    port = profile / "MarionetteActivePort"
    with subprocess.Popen([program, "--headless", "--marionette", "--profile", profile]) as process:
        try:
            address = "127.0.0.1", int(until(lambda: port.exists() and port.read_text()))
            with socket.create_connection(address, 60) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
