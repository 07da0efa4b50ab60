"""The `fm` fixture."""

import io
import sys
from typing import NamedTuple

import pytest

from mapreduce.cli.main import main


class Ran(NamedTuple):
    status: int
    out: bytes
    err: str


@pytest.fixture
def fm(work, monkeypatch, capfdbinary):
    """The command line, in this process: a new one would cost twenty times the job."""

    def run(*arguments, stdin=b"", cluster="inline", check=True):
        monkeypatch.setenv("MAPREDUCE_CLUSTER", cluster)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exited:
            main(list(map(str, arguments)))
        out, err = capfdbinary.readouterr()
        code, said = exited.value.code or 0, err.decode(errors="replace")
        ran = Ran(code, out, said) if isinstance(code, int) else Ran(1, out, said + code)
        assert not check or ran.status == 0, ran.err
        return ran

    return run
