"""Tests against a real gateway. BATON_BINARY names the command, unless it is on PATH."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any
from unittest import mock

import baton

BINARY = os.environ.get("BATON_BINARY", "baton")
PATIENCE = 60.0  # it bounds a hang, and measures nothing
SHORT_TTL = 2.0
TICK = datetime(2026, 1, 2, 3, 0, tzinfo=timezone.utc)


class ClientTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.store = f"sqlite:{folder.name}/locks.db"
        self.token_file = Path(folder.name, "token")
        self.token_file.write_text("the-token\n")
        self.start_gateway("127.0.0.1:0")
        self.locks = baton.Client(self.url, token=self.token_file.read_text())
        self.addCleanup(self.locks.close)

    def start_gateway(self, address: str) -> None:
        flags = ["--store", self.store, "--listen", address, "--token-file", str(self.token_file)]
        self.gateway = subprocess.Popen([BINARY, "serve", *flags], stdout=subprocess.PIPE)
        self.addCleanup(self.gateway.communicate)
        self.addCleanup(self.gateway.kill)
        assert self.gateway.stdout
        self.url = self.gateway.stdout.readline().decode().strip()

    def kill_gateway(self) -> None:
        self.gateway.kill()
        self.gateway.wait()

    def restart_gateway(self) -> None:
        self.kill_gateway()
        self.start_gateway(self.url.removeprefix("http://"))

    def ask_store(self, *args: str) -> Any:
        return json.loads(subprocess.check_output([BINARY, *args, "--json", "--store", self.store]))

    def claims(self) -> list[Any]:
        return [claim for status in self.ask_store("list") for claim in status["claims"]]

    def wait_until(self, reached: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not reached():
            self.assertLess(time.monotonic(), deadline, "the awaited state never came")
            time.sleep(0.02)

    def test_mutex_excludes_and_tokens_rise(self) -> None:
        tokens: list[int] = []
        inside = threading.Lock()

        def take(_: int) -> None:
            with self.locks.mutex("stock/ü") as lease:
                self.assertTrue(inside.acquire(blocking=False))
                tokens.append(lease.token)
                time.sleep(0.002)
                inside.release()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(take, range(20)))
        self.assertEqual(tokens, sorted(set(tokens)))
        self.assertEqual(self.claims(), [])

    def test_try_and_bounded_wait_are_busy_and_leave_no_claim(self) -> None:
        with self.locks.mutex("a", owner="first"):
            for wait in (0, 0.2):
                self.assertRaises(baton.BusyError, self.locks.mutex, "a", wait=wait)
            self.assertEqual([claim["owner"] for claim in self.claims()], ["first"])

    def test_readers_and_permits_share_up_to_their_limit(self) -> None:
        with self.locks.shared("r"), self.locks.shared("r", wait=0):
            self.assertRaises(baton.BusyError, self.locks.mutex, "r", wait=0)
        with self.locks.semaphore("s", 3, weight=2), self.locks.semaphore("s", 3, wait=0):
            self.assertRaises(baton.BusyError, self.locks.semaphore, "s", 3, wait=0)

    def test_lease_is_renewed_past_its_ttl_and_release_is_no_loss(self) -> None:
        lost = threading.Event()
        with self.locks.mutex("a", ttl=SHORT_TTL) as lease:
            lease.on_lost(lost.set)
            lease.sleep(1.5 * SHORT_TTL)
            self.assertTrue(0 < lease.remaining < SHORT_TTL)
            self.assertRaises(baton.BusyError, self.locks.mutex, "a", wait=0)
        lease.release()
        self.assertFalse(lease.valid)
        self.assertFalse(lost.wait(0.1))

    def test_forked_child_that_leaves_the_block_does_not_free_the_name(self) -> None:
        parent = os.getpid()
        try:
            with self.locks.mutex("a"):
                if child := os.fork():
                    os.waitpid(child, 0)
                    self.assertEqual(len(self.claims()), 1)
        finally:
            if os.getpid() != parent:
                os._exit(0)
        self.assertEqual(self.claims(), [])

    def test_lease_ends_by_its_own_clock_when_the_gateway_hangs(self) -> None:
        lost = threading.Event()
        lease = self.locks.mutex("a", ttl=SHORT_TTL)
        lease.on_lost(lost.set)
        self.gateway.send_signal(signal.SIGSTOP)
        self.assertTrue(lost.wait(PATIENCE))
        self.gateway.send_signal(signal.SIGCONT)
        self.assertRaises(baton.LostError, lease.check)
        self.assertRaises(baton.LostError, lease.release)

    def test_lease_ends_when_the_machine_has_slept(self) -> None:
        lease = self.locks.mutex("a", ttl=600)
        with mock.patch("time.time", return_value=time.time() + 600):
            self.assertFalse(lease.valid)
        self.assertRaises(baton.LostError, lease.release)

    def test_run_interrupts_its_task_when_a_restarted_gateway_has_no_claim(self) -> None:
        finished = []

        def task(_: baton.Lease) -> None:
            self.restart_gateway()
            deadline = time.monotonic() + PATIENCE
            while time.monotonic() < deadline:
                time.sleep(0.01)
            finished.append(True)

        with self.assertRaisesRegex(baton.LostError, "no longer holds"):
            with self.locks.mutex("a", ttl=600) as lease:
                self.assertEqual(lease.run(lambda held: held.name), "a")
                lease.run(task)
        self.assertEqual(finished, [])

    def test_waiter_rides_out_a_restart_of_the_gateway(self) -> None:
        self.locks.mutex("a", ttl=SHORT_TTL)
        with ThreadPoolExecutor() as pool:
            waiter = pool.submit(self.locks.mutex, "a", ttl=2 * SHORT_TTL)
            self.wait_until(lambda: len(self.claims()) == 2)
            self.restart_gateway()
            waiter.result(PATIENCE).release()

    def test_once_runs_each_tick_once_and_records_a_failure(self) -> None:
        with self.locks.once("job", TICK) as first:
            self.assertIsNotNone(first)
            with self.locks.once("job", TICK.astimezone(timezone(timedelta(hours=2)))) as second:
                self.assertIsNone(second)
            with self.assertRaises(baton.BusyError), self.locks.once("job", TICK + timedelta(1)):
                pass
        with self.assertRaises(OSError), self.locks.once("job", TICK + timedelta(1)):
            raise OSError("disk full & more")
        runs = [(run["outcome"], run.get("error")) for run in self.ask_store("jobs")[0]["runs"]]
        self.assertEqual(runs, [("failed", "OSError: disk full & more"), ("succeeded", None)])

    def test_gateway_that_is_down_is_unavailable_and_does_not_fail_finished_work(self) -> None:
        with self.assertLogs("baton"), self.locks.mutex("a", ttl=600):
            self.kill_gateway()
        for wait in (0, 0.2, None):
            self.assertRaises(baton.UnavailableError, self.locks.mutex, "a", wait=wait, ttl=0.5)

    def test_mistakes_fail_at_once_and_name_their_cause(self) -> None:
        self.assertRaisesRegex(ValueError, "control character", self.locks.mutex, "a\n")
        self.assertRaisesRegex(ValueError, "UTF-8", self.locks.mutex, "\ud800")
        self.assertRaisesRegex(ValueError, "weight", self.locks.semaphore, "a", 1, weight=2)
        self.assertRaisesRegex(ValueError, "wait", self.locks.mutex, "a", wait=-1)
        self.assertRaisesRegex(ValueError, "URL", baton.Client, "localhost:7421")
        with self.assertRaisesRegex(ValueError, "zone"), self.locks.once("a", datetime.now()):
            pass
        with baton.Client(self.url, token="wrong") as stranger:
            with self.assertRaisesRegex(baton.BatonError, "token") as caught:
                stranger.mutex("a")
        self.assertIs(type(caught.exception), baton.BatonError)
