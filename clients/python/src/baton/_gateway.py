"""The gateway's HTTP protocol."""

from __future__ import annotations

import http.client
import json
import os
import re
import ssl
import threading
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from ._errors import BatonError, UnavailableError
from ._moment import Moment

LONGEST_BLOCK = 10.0
"""How many seconds the gateway is asked to hold back an answer while there is no news."""

_MAX_IDLE_CONNECTIONS = 16
_MAX_ERROR_LENGTH = 500


class Answer(NamedTuple):
    """What the gateway says of a claim. The token and the validity are those of a held claim."""

    state: str
    token: int
    valid_until: Moment


class Gateway:
    """Sends requests over a pool of connections. It is safe to share between threads."""

    def __init__(self, url: str, token: str | None, ssl_context: ssl.SSLContext | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("the gateway's URL must look like http://127.0.0.1:7421")
        self._host, self._port = parts.hostname, parts.port
        self._claims = parts.path.rstrip("/") + "/v1/claims/"
        self._tls = None
        if parts.scheme == "https":
            self._tls = ssl_context or ssl.create_default_context()
        elif ssl_context:
            raise ValueError("ssl_context needs a URL that starts with https://")
        self._headers = {"Content-Type": "application/json"}
        if token is not None:
            if not re.fullmatch("[!-~]+", token.strip()):
                raise ValueError("the token must be one word of ASCII characters")
            self._headers["Authorization"] = "Bearer " + token.strip()
        self._lock = threading.Lock()
        self._idle: list[http.client.HTTPConnection] = []
        self._closed = False
        self._pid = os.getpid()

    def put(self, claim: str, terms: Mapping[str, object], block: float, timeout: float) -> Answer:
        return self._call("PUT", claim, dict(terms, block_ms=int(block * 1000)), timeout)

    def renew(self, claim: str, block: float, timeout: float) -> Answer:
        return self._call("POST", claim + "/renew", {"block_ms": int(block * 1000)}, timeout)

    def delete(self, claim: str, error: BaseException | None, timeout: float) -> Answer:
        """Remove a claim. If it is a tick's, the error is recorded as the result of its run."""
        if error is not None:
            text = f"{type(error).__name__}: {error}"[:_MAX_ERROR_LENGTH]
            claim += "?error=" + quote(text, safe="", errors="replace")
        return self._call("DELETE", claim, None, timeout)

    def close(self) -> None:
        """Close the connections that are not in use, and from now on the others after use."""
        self._closed = True
        self._close_idle()

    def _close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _call(self, method: str, path: str, body: object, timeout: float) -> Answer:
        encoded = None if body is None else json.dumps(body).encode()
        sent = Moment.now()  # a validity counts from before the request is sent
        try:
            try:
                response, text = self._exchange(method, path, encoded, timeout)
            except (ConnectionError, ssl.SSLEOFError):
                # The gateway closes idle connections, and every request can be repeated.
                self._close_idle()
                response, text = self._exchange(method, path, encoded, timeout)
        except ssl.SSLCertVerificationError as error:
            raise BatonError(f"the gateway's certificate is not trusted: {error}") from error
        except (OSError, http.client.HTTPException) as error:
            raise UnavailableError(f"no answer from the gateway {self._host}: {error}") from error
        if response.status != 200:
            raise _refusal(response, text)
        try:
            fields = json.loads(text)
            valid_until = sent.plus(fields.get("valid_ms", 0) / 1000)
            return Answer(fields["state"], int(fields.get("token", 0)), valid_until)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BatonError(f"the answer is not from Baton's gateway: {text[:200]!r}") from error

    def _exchange(
        self, method: str, path: str, body: bytes | None, timeout: float
    ) -> tuple[http.client.HTTPResponse, bytes]:
        connection = self._connection()
        try:
            connection.timeout = timeout
            if connection.sock:
                connection.sock.settimeout(timeout)
            connection.request(method, self._claims + path, body, self._headers)
            response = connection.getresponse()
            text = response.read()
        except BaseException:
            connection.close()
            raise
        with self._lock:
            if not self._closed and len(self._idle) < _MAX_IDLE_CONNECTIONS:
                self._idle.append(connection)
            else:
                connection.close()
        return response, text

    def _connection(self) -> http.client.HTTPConnection:
        if self._pid != os.getpid():  # a forked child must not read its parent's answers
            self._lock, self._idle, self._pid = threading.Lock(), [], os.getpid()
        with self._lock:
            if self._idle:
                return self._idle.pop()
        if self._tls:
            return http.client.HTTPSConnection(self._host, self._port or 443, context=self._tls)
        return http.client.HTTPConnection(self._host, self._port or 80)


def _refusal(response: http.client.HTTPResponse, text: bytes) -> Exception:
    try:
        message = json.loads(text)["error"]
    except (ValueError, KeyError, TypeError):  # the answer is from a proxy or another server
        kind = UnavailableError if response.status >= 500 else BatonError
        return kind(f"HTTP status {response.status}: {text[:200]!r}")
    if response.status in (400, 413):
        return ValueError(message)
    return UnavailableError(message) if response.getheader("Retry-After") else BatonError(message)
