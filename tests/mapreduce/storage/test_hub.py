"""`hf://` URLs, against a small stand-in for the Hugging Face Hub on loopback."""

import gzip
import hashlib
import io
import json
import threading

import pytest
from flask import Flask, abort, request, send_file
from werkzeug.serving import make_server

from tests.support.programs import python, write

pytestmark = pytest.mark.peers
pytest.importorskip("huggingface_hub")
TOKEN = "hf_0123456789abcdefghij"
PROGRAM = """
    import json, sys, mapreduce as mr
    ds = mr.read_jsonl(sys.argv[1], split_size=300).map(lambda row: row["n"], cache=True)
    result = mr.mapreduce(mr.MapReduce(ds), quiet=True)
    print(json.dumps([[n for _, n in result], result.stats["map_tasks_reused"] > 0]))
"""


def lines(numbers):
    return "".join(f'{{"n": {n}}}\n' for n in numbers).encode()


@pytest.fixture
def hub(work):
    """Gives the files of the dataset `us/corpus`, and the environment of a program that is to read it."""
    files, application = {}, Flask("hub")

    def entry(path):
        if path not in files:
            return {"type": "directory", "path": path, "oid": "0" * 40}
        return {
            "type": "file",
            "path": path,
            "size": len(files[path]),
            "oid": hashlib.sha1(files[path]).hexdigest(),
        }

    def paths():
        return sorted({*files, *(path.rpartition("/")[0] for path in files)} - {""})

    @application.before_request
    def authorise():
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            abort(401)

    @application.get("/api/datasets/us/corpus")
    @application.get("/api/datasets/us/corpus/revision/main")
    def repository():
        return {"id": "us/corpus", "sha": "1" * 40}

    @application.get("/api/datasets/us/corpus/tree/main")
    @application.get("/api/datasets/us/corpus/tree/main/<path:folder>")
    def tree(folder=""):
        if folder and (folder in files or folder not in paths()):
            return {}, 404, {"X-Error-Code": "EntryNotFound"}
        is_deep = request.args.get("recursive", "").lower() == "true"
        below = (path for path in paths() if path.startswith(f"{folder}/".lstrip("/")))
        return [entry(path) for path in below if is_deep or path.rpartition("/")[0] == folder]

    @application.post("/api/datasets/us/corpus/paths-info/main")
    def information():
        return [entry(path) for path in request.form.getlist("paths") if path in paths()]

    @application.get("/datasets/us/corpus/resolve/main/<path:path>")
    def content(path):
        return send_file(io.BytesIO(files[path]), "application/octet-stream", conditional=True)

    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.port}",
        "HF_HOME": str(work / "hf"),
        "HF_TOKEN": TOKEN,
    }
    yield (
        files,
        settings | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "no_proxy": "127.0.0.1"},
    )
    server.shutdown()


def test_a_dataset_is_read_in_ranges_and_a_change_is_noticed(hub):
    files, environment = hub
    files |= {
        "README.md": b"#",
        "data/a.jsonl": lines(range(90)),
        "data/b.jsonl.gz": gzip.compress(lines([90])),
    }
    write("job.py", PROGRAM)

    def read(pattern):
        return json.loads(python("job.py", f"hf://datasets/us/corpus/{pattern}", env=environment).stdout)

    assert read("data") == [list(range(91)), False]
    assert read("data") == [list(range(91)), True]
    files["data/a.jsonl"] = lines(reversed(range(90)))
    assert read("**/*.jsonl")[0] == list(reversed(range(90)))
    failed = python("job.py", "hf://datasets/us/corpus/absent", env=environment, check=False)
    assert "there is no such file or folder" in failed.stderr
