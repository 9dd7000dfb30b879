"""A short form of the soak: resuming, kills, shards, limits and a cluster."""

import json
import os
import random
import shutil
import subprocess
import sys
import time

import pytest

from driver import LIBRARIES, PROGRAM, ROOT, descendants, environment, tensorsan

BLAS = LIBRARIES / "libplanted_blas_long_k.so"
KILLS = int(os.environ.get("TENSORSAN_KILLS", 3))


def start(folder, *arguments):
    command = [PROGRAM, "soak", *map(str, arguments)]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, cwd=folder, env=environment(), stdout=quiet, stderr=quiet)


def report_in(folder):
    path = folder / "tensorsan-out/report.json"
    return json.loads(path.read_text()) if path.exists() else None


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("it never happened")


def test_kills_lose_nothing_and_the_same_command_goes_on(tmp_path):
    arguments = ("--blas", BLAS, "--jobs", 1, "--time", "1h")
    moments, seen, rounds = random.Random(1), set(), 0
    for _ in range(KILLS):
        with start(tmp_path, *arguments) as soak:
            wait_for(
                lambda least=rounds: (
                    (r := report_in(tmp_path)) and r["soak"]["rounds"] > least and r["findings"]
                )
            )
            assert "another run is writing" in tensorsan(tmp_path, "soak", *arguments).stderr
            time.sleep(moments.uniform(0, 2))
            soak.kill()
        report = report_in(tmp_path)
        now = {finding["id"] for finding in report["findings"]}
        assert seen <= now
        assert all(
            (tmp_path / "tensorsan-out" / each["reproducer"]).exists()
            for each in report["findings"]
        )
        seen, rounds = now, report["soak"]["rounds"]
    ended = tensorsan(tmp_path, "soak", "--blas", BLAS, "--time", "0.01s")
    assert (ended.status, ended.report["soak"]["rounds"]) == (1, rounds)


def test_stored_soak_resumes(tmp_path):
    shutil.copytree(ROOT / "tests/formats/soak-1", tmp_path / "tensorsan-out")
    stored = report_in(tmp_path)
    seconds = stored["stats"]["seconds"] + 1
    done = tensorsan(
        tmp_path, "soak", "--blas", LIBRARIES / "libplanted_blas.so", "--time", seconds
    )
    assert done.status == 1, done.stderr
    for finding, before in zip(done.findings, stored["findings"], strict=True):
        assert finding.items() >= before.items()
    assert done.report["soak"]["rounds"] == stored["soak"]["rounds"] + 1
    assert done.report["stats"]["steps"] > stored["stats"]["steps"]
    for other in (("--shard", "2/2"), ("--seed", stored["seed"] + 1)):
        assert "choose another --out" in tensorsan(tmp_path, "soak", *other).stderr


def test_another_commands_folder_is_left_alone(tmp_path):
    before = tensorsan(tmp_path, "run", "native", "--programs", 1).report
    assert tensorsan(tmp_path, "soak", "--time", 1).status == 2
    assert report_in(tmp_path) == before


def test_shards_take_other_seeds_and_merge(tmp_path):
    reports = []
    for shard in (1, 2):
        arguments = ("--scenario", "native", "--seed", 5, "--time", 1, "--jobs", 1)
        tensorsan(tmp_path, "soak", *arguments, "--shard", f"{shard}/2", "--out", shard)
        reports.append(json.loads((tmp_path / f"{shard}/report.json").read_text())["stats"])
    assert reports[0]["program_digest"] != reports[1]["program_digest"]
    tensorsan(tmp_path, "report", 1, "--out", "tensorsan-out").assert_clean()
    merged = tensorsan(tmp_path, "report", 1, 2, 1)
    merged.assert_clean()
    assert merged.report["stats"]["steps"] == reports[0]["steps"] + reports[1]["steps"]
    assert '<tr><th>native</th><td class="worked">' in (merged.out / "report.html").read_text()


def test_corpus_gives_way_to_the_disk_limit(tmp_path):
    arguments = ("soak", "--blas", BLAS, "--seed", 1, "--time", 3, "--jobs", 1, "--disk", "100K")
    done = tensorsan(tmp_path, *arguments, fault="multiplies_old_result")
    assert done.findings and all(done.reproducer(finding).exists() for finding in done.findings)
    assert "to keep within --disk" in done.stderr
    assert len(list((done.out / "corpus/gemm-blas").iterdir())) < 25


def test_worker_is_stopped_at_its_memory_cap(tmp_path):
    arguments = ("--scenario", "native", "--jobs", 1, "--seed", 1, "--memory", "1M", "--time", 2)
    done = tensorsan(tmp_path, "soak", *arguments)
    met = done.findings + done.report["unconfirmed"]
    assert {each["title"] for each in met} == {"the worker outgrew its 1 MiB"}


@pytest.fixture
def cluster(tmp_path):
    """A client of a local scheduler with two workers, and the workers' processes."""
    distributed = pytest.importorskip("distributed", reason="Dask is not installed")
    variables = {**environment(), "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    quiet = {"env": variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    contact = tmp_path / "scheduler.json"
    dask = [sys.executable, "-m", "dask"]
    started = [
        subprocess.Popen(
            [*dask, "scheduler", *local, "--port=0", "--scheduler-file", contact], **quiet
        )
    ]
    try:
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        worker = [*dask, "worker", address, *local, "--nthreads=1", "--no-nanny"]
        started += [subprocess.Popen(worker, **quiet) for _ in range(2)]
        with distributed.Client(address) as client:
            client.wait_for_workers(2)
            yield client, started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_cluster_survives_the_loss_of_a_worker(tmp_path, cluster):
    client, workers = cluster
    arguments = ("--scheduler", client.scheduler.address, "--blas", BLAS, "--jobs", 1, "--time", 9)
    with start(tmp_path, *arguments) as soak:
        try:
            wait_for(
                lambda: (
                    (report := report_in(tmp_path))
                    and report["stats"]["steps"] > 0
                    and all(client.processing().values())
                )
            )
            workers[0].kill()
            assert soak.wait(timeout=600) == 1
        finally:
            soak.kill()
    out = tmp_path / "tensorsan-out"
    assert report_in(tmp_path)["stats"]["seconds"] >= 18
    assert report_in(tmp_path)["verdict"]["gaps"] == []
    assert (out / report_in(tmp_path)["findings"][0]["reproducer"]).exists()
    assert len(list((out / "corpus/gemm-blas").iterdir())) > 30


def test_cluster_without_workers_ends_with_a_message(tmp_path, cluster):
    client, workers = cluster
    arguments = ("--scheduler", client.scheduler.address, "--scenario=native", "--sanitizer=none")
    with start(tmp_path, *arguments, "--jobs", 1, "--time", 15) as soak:
        try:
            wait_for(lambda: any(client.processing().values()))
            for worker in workers:
                worker.kill()
            assert soak.wait(timeout=600) == 2
        finally:
            soak.kill()
    (gap,) = report_in(tmp_path)["verdict"]["gaps"]
    assert (gap["kind"], "workers are gone" in gap["reason"]) == ("cut-short", True)


def test_cluster_draws_a_seed_and_stops_its_shards_on_sigterm(tmp_path, cluster):
    client, workers = cluster
    arguments = ("--scheduler", client.scheduler.address, "--scenario=native", "--sanitizer=none")
    with start(tmp_path, *arguments, "--jobs", 1, "--time", "8h") as soak:
        try:
            # A soak, its interpreter and a worker.
            wait_for(lambda: all(len(descendants(worker.pid)) >= 3 for worker in workers))
            soak.terminate()
            assert soak.wait(timeout=600) == 2
        finally:
            soak.kill()
    assert [descendants(worker.pid) for worker in workers] == [[], []]
    stopped = report_in(tmp_path)
    assert [gap["kind"] for gap in stopped["verdict"]["gaps"]] == ["cut-short"]
    assert stopped["stats"]["seconds"] > 0
    spent = tensorsan(tmp_path, "soak", *arguments, "--time", "0.001s")
    assert (spent.status, spent.report["seed"]) == (2, stopped["seed"])
    assert "give a longer --time" in spent.stderr
    # Two draws from a million are alike once in a million runs.
    other = tensorsan(tmp_path, "soak", *arguments, "--jobs", 1, "--time", "0.1s", "--out", "other")
    assert other.status == 0, other.stdout + other.stderr
    assert (
        json.loads((tmp_path / "other/shards/1/report.json").read_text())["seed"] != stopped["seed"]
    )
