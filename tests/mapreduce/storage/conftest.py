import pytest

from tests.support.s3 import serving


@pytest.fixture
def s3():
    """A mock S3 server with one empty bucket, called `bucket`."""
    with serving() as s3:
        s3.backend.create_bucket("bucket", "us-east-1")
        yield s3
