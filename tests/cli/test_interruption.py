"""Ctrl-C and kills lose no finding and leave no process."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from driver import PROGRAM, descendants, environment, tensorsan


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def report_in(folder):
    path = folder / "tensorsan-out/report.json"
    return json.loads(path.read_text()) if path.exists() else None


@pytest.fixture
def searching(tmp_path):
    """A check that has stored one finding and goes on searching."""
    process = subprocess.Popen(
        [PROGRAM, "check", "planted", "--seed", "1", "--time", "10m", "--jobs", "2"],
        cwd=tmp_path,
        env=environment("dl_device_ignored"),
        stdout=subprocess.DEVNULL,
    )
    try:
        wait_for(lambda: report_in(tmp_path) and report_in(tmp_path)["findings"])
        wait_for(lambda: len(descendants(process.pid)) >= 3)
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_supervisor(tmp_path, searching, sent):
    family = descendants(searching.pid)
    searching.send_signal(sent)
    assert searching.wait(60) == (-sent if sent == signal.SIGKILL else 1)
    wait_for(lambda: not any(map(is_running, family)))
    (finding,) = report_in(tmp_path)["findings"]
    assert (tmp_path / "tensorsan-out" / finding["reproducer"]).read_text().endswith("end\n")


@pytest.mark.parametrize("victim", [0, -1], ids=["interpreter", "worker"])
def test_killed_process_is_replaced_and_is_no_finding(tmp_path, searching, victim):
    next_kill = 0

    def kill_one_until_noticed():
        nonlocal next_kill
        if report_in(tmp_path)["stats"]["workers_lost"] > 0:
            return True
        if time.monotonic() < next_kill:
            return False
        try:
            os.kill(descendants(searching.pid)[victim], signal.SIGKILL)
        except (ProcessLookupError, IndexError):
            return False
        # A second kill while the interpreter still loads would end the run.
        next_kill = time.monotonic() + 12
        return False

    wait_for(kill_one_until_noticed)
    searching.send_signal(signal.SIGINT)
    assert searching.wait(60) == 1
    report = report_in(tmp_path)
    assert (len(report["findings"]), report["unconfirmed"]) == (1, [])


def test_two_runs_cannot_share_a_folder(tmp_path, searching):
    done = tensorsan(tmp_path, "run", "native")
    assert done.status == 2
    assert "another run" in done.stderr
