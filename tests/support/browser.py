"""Importing this skips a test module that could not drive a browser."""

import shutil

import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is in the dev extra")
expect = playwright.expect
expect.set_options(timeout=60_000)
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def installed(program):
    return shutil.which(program) or pytest.skip(f"there is no {program} on the PATH")


def chromium(driver, executable=None, hosts="127.0.0.1"):
    """It can reach no other hosts."""
    flags = [*FLAGS, f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {hosts}"]
    return driver.chromium.launch(executable_path=executable or installed("chromium"), args=flags)
