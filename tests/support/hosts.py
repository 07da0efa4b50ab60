"""Machines, as network namespaces on one switch. Each sees only its own files, all at the same path."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str
    disk: Path  # its files, as the test sees them. It sees them at `disk.parent`.

    @property
    def prefix(self):
        """Put before a command to run it on this host."""
        enter = 'mount --bind "$0" "$0/.." && cd "${0%/*}" && export MAPREDUCE_HOME="$PWD/home" && exec "$@"'
        return "ip", "netns", "exec", self.namespace, "sh", "-c", enter, str(self.disk)

    def cut_off(self):
        """Packets vanish in both directions, and no connection is closed."""
        chains = (
            f'chain {hook} {{ type filter hook {hook} priority 0; {side} "eth0" drop; }};'
            for hook, side in (("input", "iifname"), ("output", "oifname"))
        )
        _ip("netns", "exec", self.namespace, "nft", f"table inet cut {{ {' '.join(chains)} }}")

    def set_link(self, state):
        _ip("-n", self.namespace, "link", "set", "eth0", state)

    def limit_rate(self, rate):
        """Let it send no faster than a rate in the words of `tc`, such as "100mbit"."""
        shaper = "tbf", "rate", rate, "burst", "128k", "latency", "50ms"
        _ip("netns", "exec", self.namespace, "tc", "qdisc", "add", "dev", "eth0", "root", *shaper)

    def sent_bytes(self):
        command = "ip", "netns", "exec", self.namespace, "cat", "/sys/class/net/eth0/statistics/tx_bytes"
        return int(subprocess.check_output(command))

    def heal(self):
        _ip("netns", "exec", self.namespace, "nft", "delete table inet cut")


@contextmanager
def network(folder, *names):
    if os.geteuid() or not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("network namespaces need root, iproute2 and nftables")
    switch, hosts = f"mr-{os.urandom(4).hex()}", []
    with ExitStack() as cleanup:
        if refusal := subprocess.run(["ip", "netns", "add", switch], capture_output=True, text=True).stderr:
            pytest.skip(f"cannot make a network namespace here: {refusal.strip()}")
        cleanup.callback(_ip, "netns", "delete", switch)
        _ip("-n", switch, "link", "add", "br0", "up", "type", "bridge")
        for number, name in enumerate(names, 1):
            host = Host(f"{switch}-{name}", f"10.77.0.{number}", folder / name)
            host.disk.mkdir(parents=True)
            _ip("netns", "add", host.namespace)
            cleanup.callback(_ip, "netns", "delete", host.namespace)
            cable = "type", "veth", "peer", "eth0", "netns", host.namespace
            _ip("-n", switch, "link", "add", f"port{number}", "up", "master", "br0", *cable)
            _ip("-n", host.namespace, "address", "add", f"{host.address}/24", "dev", "eth0")
            for interface in "lo", "eth0":
                _ip("-n", host.namespace, "link", "set", interface, "up")
            hosts.append(host)
        yield hosts


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)
