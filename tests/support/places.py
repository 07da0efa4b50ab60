"""An output folder called `out` in each kind of place, and what a user can do to it by hand."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import write
from tests.support.s3 import serving
from tests.support.store import fm, ls, put


class Disk:
    url, put = "out", staticmethod(lambda name, text: write(f"out/{name}", text))

    def remove(self, folder):
        shutil.rmtree(f"out/{folder}")

    def load(self, folder):
        shutil.copytree(folder, "out")

    def names(self):
        return {str(path.relative_to("out")) for path in Path("out").rglob("*")}


class Mounted(Disk):
    """A file system behind a URL that has real folders, as SFTP and HDFS do."""

    @property
    def url(self):
        return f"local://{Path('out').absolute()}"


class Store:
    url, put = "store://out", staticmethod(lambda name, text: put(f"/out/{name}", text))

    def remove(self, folder):
        fm("rm", "-r", f"/out/{folder}")

    def load(self, folder):
        fm("store", shutil.copytree(folder, "to-load/out"), "/")

    def names(self):
        return {path.removeprefix("/out/").rstrip("/") for path in ls("-R", "/out")} - {"/out", ""}


class Bucket:
    url = "s3://bucket/out"

    def __init__(self, s3):
        self.s3 = s3

    def put(self, name, text):
        self.s3.put(f"out/{name}", text)

    def remove(self, folder):
        for key in self.s3.objects(f"out/{folder}/"):
            self.s3.backend.delete_object("bucket", f"out/{folder}/{key}")

    def load(self, folder):
        for path in filter(Path.is_file, Path(folder).rglob("*")):
            self.put(path.relative_to(folder), path.read_bytes())

    def names(self):
        return {str(path) for key in self.s3.objects("out/") for path in (Path(key), *Path(key).parents[:-1])}


@contextmanager
def opened(kind):
    if kind is not Bucket:
        yield kind()
        return
    with serving() as s3:
        s3.backend.create_bucket("bucket", "us-east-1")
        yield Bucket(s3)
