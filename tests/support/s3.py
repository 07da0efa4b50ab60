"""moto's S3 server on loopback, with a record of its requests and a way to make some fail."""

import logging
import os
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs

import pytest

SECRET = "dummy-secret-0123456789"


class S3:
    def __init__(self, application):
        self.requests = []  # (method, path, range)
        self.fault = lambda method, path: None  # may return a status and an error code
        self._application, self._current = application, threading.local()

    def __call__(self, environ, respond):
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self._current.query = parse_qs(environ["QUERY_STRING"], keep_blank_values=True)
        self._current.environ = environ
        self.requests.append((method, path, environ.get("HTTP_RANGE")))
        if not (fault := self.fault(method, path)):
            return self._application(environ, respond)
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        respond(f"{fault[0]} Error", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{fault[1]}</Code><Message>{fault[1]}</Message></Error>".encode()]

    def query(self):
        """Of the request that `fault` is asked about."""
        return self._current.query

    def header(self, name):
        """Of the request that `fault` is asked about."""
        return self._current.environ.get(f"HTTP_{name.upper().replace('-', '_')}")

    def drop_header(self, name):
        self._current.environ.pop(f"HTTP_{name.upper().replace('-', '_')}", None)

    def put(self, key, content):
        self.backend.put_object("bucket", key, content.encode() if isinstance(content, str) else content)

    def objects(self, prefix):
        keys = self.backend.get_bucket("bucket").keys
        return {key.removeprefix(prefix): keys[key].value for key in sorted(keys) if key.startswith(prefix)}

    def uploads(self):
        return self.backend.get_bucket("bucket").multiparts


@contextmanager
def serving():
    s3fs = pytest.importorskip("s3fs", reason="needs the s3 extra")
    server = pytest.importorskip("moto.server", reason="needs the dev extra")
    from moto.core import DEFAULT_ACCOUNT_ID
    from moto.s3.models import s3_backends
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3 = S3(server.create_backend_app("s3"))
    s3.backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
    s3.backend.reset()  # moto keeps its buckets for as long as the process lasts
    http = make_server("127.0.0.1", 0, s3, threaded=True)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{http.port}",
            "AWS_ACCESS_KEY_ID": "dummy-key-id",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",  # so that only our own retries can hide a fault
            "BOTO_CONFIG": os.devnull,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            yield s3
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
            http.shutdown()
