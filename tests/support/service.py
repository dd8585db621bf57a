"""`streamcp run` as a subprocess, watched through its HTTP port and its log."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.broker import HOST, free_ports

STREAMCP = [sys.executable, "-m", "streamcp"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run_command(*arguments, env=None, timeout=120, input=None):
    """Run one `streamcp` command to its end, and return it with its output as text."""
    return subprocess.run(
        [*STREAMCP, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        input=input,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


class Service:
    """One replica, configured by a dict, on a free port. As a context manager it is started."""

    def __init__(self, config, *, env=None, command=STREAMCP):
        self.port = config.get("http", {}).get("port") or free_ports(1)[0]
        self.url = f"http://{HOST}:{self.port}"
        self.directory = Path(tempfile.mkdtemp(prefix="streamcp-service-"))
        self.config_path = self.directory / "config.yaml"
        self.config_path.write_text(
            yaml.safe_dump({**config, "http": {**config.get("http", {}), "port": self.port}})
        )
        self.process = None
        self._log = self.directory / "service.log"
        self._command = [*command, "run", "-c", str(self.config_path)]
        self._env = {**os.environ, **(env or {})}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def start(self):
        """Start the process, or start it again. The log is appended to."""
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    def log(self):
        """All that the service has written so far."""
        return self._log.read_text(errors="replace")

    def get(self, path):
        """The status and body of a page; the status is None if nothing answers."""
        try:
            with _DIRECT.open(self.url + path, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code, refusal.read().decode()
        except OSError:
            return None, ""

    def metrics(self):
        """Every sample on /metrics, each with `.name`, `.labels` and `.value`."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def values(self, name, by="group", **labels):
        """The values of one metric by one label, among the series that have `labels`."""
        return {sample.labels.get(by): sample.value for sample in self._series(name, labels)}

    def total(self, name, **labels):
        """The sum of one metric over the series that have `labels`."""
        return sum(sample.value for sample in self._series(name, labels))

    def wait_until(self, condition, timeout=60):
        """Return the first true value of `condition()`, or fail with the service's log."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            status = self.process.poll()
            assert status is None, f"the service exited with {status}:\n{self.log()[-4000:]}"
            assert time.monotonic() < deadline, f"not so in {timeout} s:\n{self.log()[-4000:]}"
            time.sleep(0.1)
        return result

    def wait_ready(self, timeout=120):
        """Block until /readyz answers 200."""
        self.wait_until(lambda: self.get("/readyz")[0] == 200, timeout)
        return self

    def terminate(self, timeout=10):
        """Send SIGTERM, and return the exit status. Raises if the exit takes too long."""
        self.process.terminate()
        return self.process.wait(timeout)

    def kill(self):
        """End the process at once, as a crash would."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def close(self):
        """End the process, and delete its config and log."""
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _series(self, name, labels):
        return [s for s in self.metrics() if s.name == name and labels.items() <= s.labels.items()]


def children(pid):
    """The ids of a process's children, from Linux's /proc."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found
