"""OpenSSH's server on loopback, with keys, a port and a client configuration of its own."""

import getpass
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.support.programs import ROOT, until, write


@dataclass
class Sshd:
    folder: Path
    port: int
    process: psutil.Process

    @property
    def path(self):
        """A PATH whose `ssh` knows the hosts one, two, three and bare, and sends every name to loopback."""
        return f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"

    def left_running(self):
        """The processes that logins started, also those that have lost their parents."""
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("TEST_SSHD") == str(self.folder)
        ]

    def host(self, alias):
        """The process that runs that host's nodes."""
        (process,) = (
            process
            for process in self.left_running()
            if process.info["environ"].get("TEST_HOST") == alias
            and "mapreduce.engines.ssh.host" in (process.info["cmdline"] or ())
        )
        return process


@contextmanager
def running_sshd(folder):
    ssh, sshd = shutil.which("ssh"), shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (ssh and sshd):
        pytest.skip("needs OpenSSH's client and server")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # sshd insists, and only its service would make it
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "login").mkdir()
    settings = f"MAPREDUCE_HOME={folder}/home MAPREDUCE_SCRATCH={folder}/scratch HOME={folder}/login"
    write(
        folder / "sshd_config",
        f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host_key
        AuthorizedKeysFile {folder}/user_key.pub
        PidFile none
        StrictModes no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        UsePAM {"yes" if os.getuid() == 0 else "no"}
        AcceptEnv TEST_HOST PYTHONPATH MAPREDUCE_TOKEN
        SetEnv TEST_SSHD={folder} {settings}
        """,
    )
    write(folder / "known_hosts", f"test {(folder / 'host_key.pub').read_text()}")
    write(folder / "bare" / "mapreduce.py", "raise ModuleNotFoundError('mapreduce')")
    # The hosts run this checkout, whichever one is installed.
    names = "one", "two", "three"
    aliases = "".join(f"Host {name}\nSetEnv TEST_HOST={name} PYTHONPATH={ROOT}\n" for name in names)
    write(folder / "aliases", f"{aliases}Host bare\nSetEnv PYTHONPATH={folder}/bare\n")
    write(
        folder / "ssh_config",
        f"""
        Include {folder}/aliases
        Host *
        HostName 127.0.0.1
        Port {port}
        User {getpass.getuser()}
        HostKeyAlias test
        UserKnownHostsFile {folder}/known_hosts
        IdentityFile {folder}/user_key
        IdentitiesOnly yes
        IdentityAgent none
        KexAlgorithms curve25519-sha256
        SendEnv MAPREDUCE_TOKEN
        """,
    )
    write(folder / "bin" / "ssh", f'#!/bin/sh\nexec {ssh} -F {folder}/ssh_config "$@"\n').chmod(0o755)
    log = folder / "sshd.log"
    with subprocess.Popen([sshd, "-D", "-f", folder / "sshd_config", "-E", log]) as server:
        try:
            until(lambda: server.poll() is not None or (log.exists() and "listening" in log.read_text()))
            assert server.poll() is None, log.read_text()
            yield Sshd(folder, port, psutil.Process(server.pid))
        finally:
            server.terminate()
