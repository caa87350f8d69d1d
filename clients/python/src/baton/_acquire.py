"""The wait for a grant."""

from __future__ import annotations

import contextlib
import math
import os
import secrets
import socket
import time
from collections.abc import Mapping

from ._errors import BatonError, BusyError, UnavailableError
from ._gateway import LONGEST_BLOCK, Answer, Gateway
from ._lease import Lease

# The gateway may wait three seconds for the store, however short the block is.
_ANSWER_TIMEOUT = 4.0
_WITHDRAW_TIMEOUT = 1.0
_RETRY_PAUSE = 0.1
_MAX_LATE_GRANTS = 3


class Acquisition:
    """One call that acquires a lock."""

    def __init__(
        self,
        gateway: Gateway,
        name: str,
        kind: Mapping[str, object],
        ttl: float,
        wait: float | None,
        owner: str | None,
    ) -> None:
        if not math.isfinite(ttl) or ttl < 0.1:
            raise ValueError(f"the TTL is {ttl} seconds; it must be from 0.1 seconds to 7 days")
        if wait is not None and not wait >= 0:
            raise ValueError(f"the wait is {wait} seconds; it must be 0 or more, or None")
        self._gateway, self._name, self._ttl, self._is_try = gateway, name, ttl, wait == 0
        self._deadline = time.monotonic() + wait if wait else math.inf
        self._claim = secrets.token_urlsafe(18)
        self._terms = {
            **kind,
            "name": name,
            "ttl_ms": round(ttl * 1000),
            "try": self._is_try,
            "owner": owner or f"{socket.gethostname()}:{os.getpid()}",
        }

    def run(self) -> Lease | None:
        """Return the lease, or None if the claim is for a tick that has run."""
        try:
            return self._await_grant()
        except (BusyError, ValueError):
            raise  # the gateway has no claim
        except BaseException as error:
            self._withdraw(error)
            raise

    def _await_grant(self) -> Lease | None:
        late_grants = 0
        while True:
            answer = self._ask()
            if answer.state == "held":
                if answer.valid_until.seconds_left() > 0:
                    return Lease(self._gateway, self._claim, self._name, answer)
                late_grants += 1
                if late_grants == _MAX_LATE_GRANTS:
                    raise UnavailableError("the gateway's answers take too long for the TTL")
            elif answer.state == "skipped":
                return None
            elif answer.state == "busy":
                raise BusyError(f"{self._name!r} is taken")
            elif time.monotonic() >= self._deadline:
                # This raises UnavailableError if it is the store that has kept the claim waiting.
                self._gateway.delete(self._claim, TimeoutError("the wait ended"), _ANSWER_TIMEOUT)
                raise BusyError(f"{self._name!r} is still taken")
            elif answer.state != "waiting":  # the claim has lost its place, so join again
                self._withdraw(BatonError("the claim ended before its caller could use it"))
                self._claim = secrets.token_urlsafe(18)

    def _ask(self) -> Answer:
        """Send the claim. Unless it is a try, ride out an outage that is shorter than its TTL."""
        give_up = math.inf
        while True:
            block = max(0.0, min(LONGEST_BLOCK, self._ttl / 3, self._deadline - time.monotonic()))
            try:
                return self._gateway.put(self._claim, self._terms, block, block + _ANSWER_TIMEOUT)
            except UnavailableError:
                give_up = min(give_up, self._deadline, time.monotonic() + max(self._ttl, 1.0))
                if self._is_try or time.monotonic() + _RETRY_PAUSE >= give_up:
                    raise
            time.sleep(_RETRY_PAUSE)

    def _withdraw(self, reason: BaseException) -> None:
        with contextlib.suppress(BatonError):  # the gateway drops a silent claim by itself
            self._gateway.delete(self._claim, reason, _WITHDRAW_TIMEOUT)
