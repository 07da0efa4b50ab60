"""The benchmarks of compiled functions run, and their contenders agree, on tiny inputs."""

import json
from importlib.util import find_spec

import pytest

from tests.support.programs import ROOT, python, write

pytestmark = pytest.mark.peers
pytest.importorskip("duckdb")
pytest.importorskip("numpy")

UNTIDY_TEXT = 'Tabs\tand  no-break\xa0spaces,\u3000"quotes"\x1f\n\n a back\\slash; İstanbul ΟΔΟΣ #1 NULL \n'


def bench(folder, *arguments):
    """Return what a tiny run printed, and how each contender's answer fared in each workload."""
    options = ["--scale", 0.0005, "--runs", 1, "--cache", folder / "cache", "--json", folder / "figures.json"]
    done = python("-m", "benchmarks", *arguments, *options, cwd=ROOT, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    workloads = json.loads((folder / "figures.json").read_text())["workloads"]
    return done.stdout, {
        name: {who: score["answer"] for who, score in outcome["contenders"].items()}
        for name, outcome in workloads.items()
    }


def test_a_family_name_runs_all_its_workloads_and_no_other(tmp_path):
    printed, verdicts = bench(tmp_path, "compiled", "--only", "duckdb")
    assert set(verdicts) == {"compiled-words", "compiled-csv", "compiled-json", "compiled-stations"}
    assert "compiled-fields" in printed
    assert "The words are generated" in printed


def test_word_counts_agree_on_untidy_text(tmp_path):
    books = write(tmp_path / "books" / "book.txt", UNTIDY_TEXT.encode()).parent
    printed, verdicts = bench(tmp_path, "compiled-words", "compiled-pattern", "--text", books)
    assert verdicts == {
        "compiled-words": {"embedded": "agrees", "pool": "agrees", "duckdb": "agrees"},
        "compiled-pattern": {"embedded": "agrees", "pool": "agrees"},
    }
    assert "The words are generated" not in printed


@pytest.mark.parametrize("row", ["csv", "json", "sessions", "join", "stations", "refused", "fields"])
def test_contenders_agree(tmp_path, row):
    _, verdicts = bench(tmp_path, f"compiled-{row}")
    assert set(verdicts[f"compiled-{row}"].values()) == {"agrees"}


def test_filtered_documents_agree(tmp_path):
    for package in "orjson", "daft", "datatrove", "datasets":
        if not find_spec(package):
            pytest.skip(f"{package} is only in the bench extra")
    _, verdicts = bench(tmp_path, "compiled-documents")
    assert set(verdicts["compiled-documents"].values()) == {"agrees"}
