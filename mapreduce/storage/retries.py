"""Retries requests to a remote service, for as long as their faults look temporary."""

import random
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

FIRST_PAUSE_S = 0.1
LONGEST_PAUSE_S = 5.0
PATIENCE_S = 30.0
MIN_TRIES = 3  # One try of a long transfer can outlast the patience.

_STATUSES = {408, 429, 500, 502, 503, 504}
# S3 sends these with other statuses. A copy can even fail with 200.
_S3_CODES = {"ConditionalRequestConflict", "InternalError", "OperationAborted", "RequestTimeout", "SlowDown"}
# These are known by name, since aiohttp, botocore and Azure's library may not be installed.
_BROKEN_CONNECTIONS = {
    *("ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError"),
    *("HTTPClientError", "IncompleteReadError", "ServiceRequestError", "ServiceResponseError"),
}
_jitter = random.SystemRandom()  # It leaves the program's own generator alone.

P = ParamSpec("P")
T = TypeVar("T")


def retry(request: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Make a request that is safe to repeat, with exponential backoff for as long as its faults may pass."""
    first_fault_at, pause_s, faults = None, FIRST_PAUSE_S, 0
    while True:
        try:
            return request(*args, **kwargs)
        except Exception as error:
            first_fault_at = first_fault_at or time.monotonic()
            faults += 1
            exhausted = faults >= MIN_TRIES and time.monotonic() - first_fault_at >= PATIENCE_S
            if exhausted or not is_transient(error):
                raise
        time.sleep(_jitter.uniform(pause_s / 2, pause_s))
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)


def is_transient(error: BaseException) -> bool:
    """Return whether a request that failed with this error may succeed if it is made again."""
    chain = list(causes(error))
    for cause in chain:
        if status := http_status(cause):
            return status in _STATUSES or s3_code(cause) in _S3_CODES
        no_such_host = isinstance(cause, socket.gaierror) and cause.errno == socket.EAI_NONAME
        if no_such_host or isinstance(cause, ssl.SSLCertVerificationError):
            return False
    return any(kind.__name__ in _BROKEN_CONNECTIONS for cause in chain for kind in type(cause).__mro__)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and those that caused it.

    File systems wrap the errors of their clients, and the HTTP one turns even a 503 into FileNotFoundError.
    """
    while error:
        yield error
        error = error.__cause__


def http_status(error: BaseException) -> int | None:
    """Return the HTTP status that an error of any client library holds, if it holds one."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status
    # Only gcsfs means a status by `code`: aiohttp gives 400 to an answer that is cut short.
    names = ("code",) if type(error).__name__ == "HttpError" else ("status", "status_code")
    for name in names:
        status = getattr(error, name, None)
        if isinstance(status, int):
            return status
    return None


def s3_code(error: BaseException) -> str | None:
    """Return the code that an S3 server gave with an error, such as "SlowDown"."""
    response = getattr(error, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None
