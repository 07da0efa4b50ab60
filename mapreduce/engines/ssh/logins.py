"""The list of hosts, and the ssh process that reaches each."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from typing import TypeVar

from framework.errors import ClusterError
from mapreduce.engines.ssh.dialogue import Hello, Leading, Start, hear, say

ANSWER_S = 60.0
EXIT_S = 5.0
SHOWN_LINES = 10
_NO_PACKAGE, _SSH_FAILED = 97, 255  # exit statuses: of `_SCRIPT`, and of ssh itself

# It matches nothing that ssh could take for a flag, or that a ProxyCommand's shell could run.
_HOST = re.compile(r"(?P<login>(?:\w[\w.@+-]*@)?\w[\w.+-]*)(?::(?P<port>\d{1,5}))?", re.ASCII)
_OPTIONS = (
    "BatchMode=yes",  # The prompts of many hosts cannot share one terminal.
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "ServerAliveInterval=15",
)
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# This script finds a Python of our version that has mapreduce, and runs `host.py` with it. It is given to sh
# on its standard input, so that it does not matter which shell the user has there.
_SCRIPT = f"""{{
command=$(PATH=$PATH:$HOME/.local/bin; readlink -f "$(command -v mapreduce)" 2>/dev/null)
for python in {shlex.quote(sys.executable)} "${{command%/*}}/python" python{_PYTHON} python3 python; do
    "$python" -P -c 'import sys, mapreduce; sys.exit(sys.version_info[:2] != {sys.version_info[:2]})' \\
        </dev/null >/dev/null 2>&1 && exec "$python" -P -m mapreduce.engines.ssh.host
done
exit {_NO_PACKAGE}
}}
"""

_Answer = TypeVar("_Answer", Hello, Leading)


def parse_hosts(cluster: str) -> Counter[str]:
    """Return the slots of each host in ssh://host1,host2, which is how often it is named."""
    names = [name.strip() for name in cluster.strip().removeprefix("ssh://").split(",")]
    for name in names:
        if not _HOST.fullmatch(name):
            raise ClusterError(
                f"{name!r} is not a host. Write host, user@host, host:port or an alias from your ssh config, "
                "as in ssh://host1,host2."
            )
    return Counter(names)


class Login:
    """One ssh process, and the host at its far end.

    The host ends all that it started once ssh's input closes, even if this process was killed.
    """

    def __init__(self, name: str, slots: int) -> None:
        self.name, self.slots = name, slots
        host = _HOST.fullmatch(name)
        assert host
        flags = [f"-o{option}" for option in _OPTIONS] + ([f"-p{host['port']}"] if host["port"] else [])
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                ["ssh", "-T", *flags, "--", host["login"], "sh"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,  # Ctrl-C is the client's to handle.
            )
        except OSError as error:
            self._errors.close()
            raise ClusterError(f"Cannot run ssh: {error.strerror}. Install an OpenSSH client.") from None
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._answered = self._timed_out = False
        with suppress(BrokenPipeError):  # `expect` will say why.
            self._input.write(os.fsencode(_SCRIPT))
            self._input.flush()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def tell(self, start: Start) -> None:
        """Tell the host what to start. If ssh has ended, `alive` and `expect` will show it."""
        with suppress(BrokenPipeError):
            say(start, self._input)

    def expect(self, kind: type[_Answer]) -> _Answer:
        """Wait for the host's next message, and raise ClusterError unless it is of this kind."""
        timer = threading.Timer(ANSWER_S, self._give_up)
        timer.start()
        try:
            answer = hear(self._output)
        finally:
            timer.cancel()
        if not isinstance(answer, kind):
            raise self.failure()
        self._answered = True
        return answer

    def _give_up(self) -> None:
        self._timed_out = True
        self._process.kill()

    def failure(self) -> ClusterError:
        """Wait for ssh to end, and return an error that says why it did."""
        status = self._process.wait()
        self._errors.seek(0)
        said = "\n".join(self._errors.read().decode(errors="replace").strip().splitlines()[-SHOWN_LINES:])
        if self._timed_out:
            return ClusterError(f"Host {self.name} did not answer in {ANSWER_S:g} s. {said}".strip())
        if status == _NO_PACKAGE:
            return ClusterError(
                f"Host {self.name} lacks the mapreduce package for Python {_PYTHON}. Install it there, "
                f"for {sys.executable} or for a Python that `ssh {self.name} python3` finds."
            )
        if status == _SSH_FAILED and not self._answered:
            return ClusterError(
                f"Cannot log in to {self.name}: {said}\nCheck that ssh reaches it without asking anything."
            )
        return ClusterError(f"Host {self.name} stopped: {said or f'ssh ended with status {status}'}")

    def hang_up(self) -> None:
        """Tell the host to stop, and do not wait for it."""
        with suppress(BrokenPipeError):
            self._input.close()

    def close(self) -> None:
        """Stop the host, and kill ssh if it does not end soon."""
        self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_S if self._answered else 0)
        self._process.kill()
        self._process.wait()
        self._output.close()
        self._errors.close()
