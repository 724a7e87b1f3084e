"""A sweep and a comparison on a real Slurm. `make test-slurm` starts one on loopback; no other is used."""

import json
import os
import shlex
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from support import LEARNLAB, SMALL, assert_identical, contents, flat, process

import learnlab

pytestmark = pytest.mark.skipif(not os.environ.get("LEARNLAB_TEST_SLURM"), reason="needs `make test-slurm`")

LINE = f"-m {SMALL} train.steps=150000 train.eval_every=5000 train.width=1 seed=range(6) train.per_job=2"


def slurm(line):
    return subprocess.run(line.split(), capture_output=True, text=True, check=True).stdout.split()


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_preempted_job_resumes_and_so_does_a_sweep_with_a_cancelled_one(train, tmp_path):
    folder = tmp_path / "sweep"

    def status(trial):
        record = folder / str(trial) / "run.json"
        return record.exists() and json.loads(record.read_text())["status"]

    def is_under_way(trial):
        rows = folder / str(trial) / "metrics.csv"
        return lambda: rows.exists() and rows.read_text().count("\n") > 2 and status(trial) == "running"

    words = [*LEARNLAB, "train", *LINE.split(), "hydra/launcher=submitit_slurm", f"hydra.sweep.dir={folder}"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as driver:
        try:
            wait_for(is_under_way(0))
            jobs = sorted(slurm("squeue --noheader --array --format=%i"))
            assert len(jobs) == 3
            slurm(f"scancel --signal=USR2 {jobs[0]}")  # the warning of a preemption or a time limit
            wait_for(lambda: status(0) == "interrupted")
            preempted = learnlab.load(folder / "0")
            wait_for(is_under_way(2))
            slurm(f"scancel {jobs[1]}")
            wait_for(lambda: jobs[0] in slurm("squeue --noheader --array --format=%i --states=PENDING"))
            slurm(f"scontrol update JobId={jobs[0]} StartTime=now")  # Slurm holds a requeued job for minutes
            wait_for(lambda: not slurm("squeue --noheader"))
        finally:
            # Without Slurm's accounting, submitit never learns that a job was cancelled.
            driver.send_signal(signal.SIGINT)
        advice = driver.communicate()[1].splitlines()[-1]

    assert 0 < preempted.record["step"] < 150_000
    # Its times show that the earlier rows were kept, not made again.
    kept = preempted.metrics["seconds"].tolist()[:-1]
    assert kept and learnlab.load(folder / "0").metrics["seconds"].tolist()[: len(kept)] == kept
    assert [status(trial) == "finished" for trial in (0, 1, 3, 4, 5)] == [True, True, False, True, True]

    finished = {trial: contents(folder / str(trial)) for trial in (0, 1, 4, 5)}
    resumed = process(shlex.split(advice)[1:])
    assert resumed.returncode == 0, resumed.stderr
    assert "to submitit_slurm in 1 job" in resumed.stderr
    assert all(contents(folder / str(trial)) == before for trial, before in finished.items())
    for trial, expected in enumerate(train(LINE)):
        assert_identical(learnlab.load(folder / str(trial)), expected)


def test_a_comparison_comes_out_as_it_does_locally():
    line = f"optimizers=[acc_sgd,adam] {SMALL} train.steps=40 budget=2 tuning_seeds=1 seeds=2"
    result = process(f"compare {line} hydra/launcher=submitit_slurm hydra.run.dir=sent")
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("to submitit_slurm in 2 job") == 3
    pd.testing.assert_frame_equal(learnlab.load("sent"), learnlab.compare(line.split(), quiet=True))


def test_the_tasks_of_a_job_find_each_other(train):
    line, port = f"{SMALL} train.steps=12", "29500"
    environment = os.environ | {
        "LEARNLAB_COORDINATOR": "auto",
        "JAX_COORDINATOR_PORT": port,
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
    }
    words = ["srun", "--ntasks=2", *LEARNLAB, "train", *line.split(), "hydra.run.dir=run"]
    subprocess.run(words, env=environment, check=True, timeout=200)
    run = learnlab.load("run")
    assert run.record["environment"]["devices"] == 2
    np.testing.assert_allclose(flat(run.params), flat(train(line).params), atol=1e-5)
