"""Which faults of a remote service pass, and how long they are waited out."""

import itertools
import random
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

FIRST_PAUSE_S = 0.1
LONGEST_PAUSE_S = 5.0
PATIENCE_S = 30.0
MIN_TRIES = 3  # since one try of a long transfer can outlast the patience

_STATUSES = {408, 429, 500, 502, 503, 504}
# S3 sends these with other statuses. A copy can even fail with 200.
_S3_CODES = {"ConditionalRequestConflict", "InternalError", "OperationAborted", "RequestTimeout", "SlowDown"}
# By name, since aiohttp, botocore and Azure's library may not be installed.
_BROKEN_CONNECTIONS = {
    *("ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError"),
    *("HTTPClientError", "IncompleteReadError", "ServiceRequestError", "ServiceResponseError"),
}
_jitter = random.SystemRandom()  # which leaves the program's own generator alone

P = ParamSpec("P")
T = TypeVar("T")


def retry(request: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Make a request that is safe to repeat, with exponential backoff for as long as its faults may pass."""
    first_fault_at, pause_s, tries = None, FIRST_PAUSE_S, itertools.count(1)
    while True:
        try:
            return request(*args, **kwargs)
        except Exception as error:
            first_fault_at = first_fault_at or time.monotonic()
            exhausted = next(tries) >= MIN_TRIES and time.monotonic() - first_fault_at >= PATIENCE_S
            if exhausted or not is_transient(error):
                raise
        time.sleep(_jitter.uniform(pause_s / 2, pause_s))
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)


def is_transient(error: BaseException) -> bool:
    chain = list(causes(error))
    for cause in chain:
        if status := http_status(cause):
            return status in _STATUSES or s3_code(cause) in _S3_CODES
        no_such_host = isinstance(cause, socket.gaierror) and cause.errno == socket.EAI_NONAME
        if no_such_host or isinstance(cause, ssl.SSLCertVerificationError):
            return False
    return any(kind.__name__ in _BROKEN_CONNECTIONS for cause in chain for kind in type(cause).__mro__)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """File systems wrap the errors of their clients. HTTP calls even a 503 a FileNotFoundError."""
    while error:
        yield error
        error = error.__cause__


def http_status(error: BaseException) -> int | None:
    if isinstance(response := getattr(error, "response", None), dict):
        status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status
    # Only gcsfs means a status by `code`: aiohttp gives 400 to an answer that is cut short.
    names = ("code",) if type(error).__name__ == "HttpError" else ("status", "status_code")
    return next((status for name in names if isinstance(status := getattr(error, name, None), int)), None)


def s3_code(error: BaseException) -> str | None:
    response = getattr(error, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None
