from __future__ import annotations

import contextlib
import ssl
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone

from ._acquire import Acquisition
from ._errors import BatonError
from ._gateway import Gateway
from ._lease import Lease

_DEFAULT_TTL = 15.0


class Client:
    """Takes locks through one gateway. It is safe to share between threads.

    `mutex`, `shared` and `semaphore` wait their turn and return a Lease. They
    and `once` take these options, with times in seconds:

    - `wait`: raise BusyError after this long. 0 is a try, and None waits for ever.
    - `ttl`: how long a holder that has died blocks the name.
    - `owner`: the label that `baton list` shows; by default host:pid.

    They raise UnavailableError if the gateway or the store fails for longer
    than `ttl` or `wait`.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:7421",
        *,
        token: str | None = None,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        """Make a client without connecting. The token is the text of the gateway's --token-file."""
        self._gateway = Gateway(url, token, ssl_context)

    def mutex(
        self,
        name: str,
        *,
        wait: float | None = None,
        ttl: float = _DEFAULT_TTL,
        owner: str | None = None,
    ) -> Lease:
        """Acquire the exclusive lock of a name, which is the write lock that goes with `shared`."""
        return self._acquire(name, {"mode": "mutex"}, ttl, wait, owner)

    def shared(
        self,
        name: str,
        *,
        wait: float | None = None,
        ttl: float = _DEFAULT_TTL,
        owner: str | None = None,
    ) -> Lease:
        """Acquire the read lock of a name. Readers hold together, and queue behind a writer."""
        return self._acquire(name, {"mode": "shared"}, ttl, wait, owner)

    def semaphore(
        self,
        name: str,
        limit: int,
        *,
        weight: int = 1,
        wait: float | None = None,
        ttl: float = _DEFAULT_TTL,
        owner: str | None = None,
    ) -> Lease:
        """Acquire `weight` of the name's `limit` permits."""
        kind = {"mode": "semaphore", "limit": limit, "weight": weight}
        return self._acquire(name, kind, ttl, wait, owner)

    @contextlib.contextmanager
    def once(
        self,
        name: str,
        tick: datetime,
        *,
        wait: float | None = 0,
        ttl: float = _DEFAULT_TTL,
        owner: str | None = None,
    ) -> Iterator[Lease | None]:
        """Give a lease to one of all who call with the same tick, and None to the others.

        The tick is the scheduled time of a run. An exception in the block is
        recorded as the run's failure. If an earlier tick is still running,
        this raises BusyError after `wait`.
        """
        if tick.utcoffset() is None:
            raise ValueError("the tick needs a time zone, so that all machines agree on it")
        kind = {"tick": tick.astimezone(timezone.utc).isoformat()}
        lease = Acquisition(self._gateway, name, kind, ttl, wait, owner).run()
        with lease or contextlib.nullcontext():
            yield lease

    def close(self) -> None:
        """Close the idle connections. Leases are not affected."""
        self._gateway.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _acquire(
        self,
        name: str,
        kind: Mapping[str, object],
        ttl: float,
        wait: float | None,
        owner: str | None,
    ) -> Lease:
        lease = Acquisition(self._gateway, name, kind, ttl, wait, owner).run()
        if lease is None:
            raise BatonError("the gateway skipped a claim that has no tick")
        return lease
