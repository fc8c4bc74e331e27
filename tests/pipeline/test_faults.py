"""Faults injected into real processes."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client

from geoannot.errors import GeoannotError
from geoannot.pipeline import executors
from tests.campaigns import Campaign, copy_campaign, create_fault_environment, read_published_files
from tests.server.sites import wait_until

pytestmark = pytest.mark.slow


def create_audit_hook(condition, action="os.kill(os.getpid(), signal.SIGKILL)"):
    return f"def hook(event, args):\n    if {condition}:\n        {action}\nsys.addaudithook(hook)\n"


def match_open_event(name):
    return f"event == 'open' and str(args[0]).endswith({name!r})"


@pytest.fixture(scope="module")
def campaign_template(fleet_directory, tmp_path_factory):
    """A campaign that was published before two more rides arrived, with its old and its expected output."""
    campaign = copy_campaign(fleet_directory / "rides", tmp_path_factory.mktemp("template"))
    new_rides = {file: file.read_bytes() for file in campaign.files[:2]}
    for file in new_rides:
        file.unlink()
    campaign.run()
    for file, content in new_rides.items():
        file.write_bytes(content)
    campaign.before, campaign.after = read_published_files(campaign.out), campaign.run_without_cache()
    assert campaign.before != campaign.after
    return campaign


@pytest.fixture
def updated_campaign(campaign_template, tmp_path):
    campaign = Campaign(shutil.copytree(campaign_template.directory, tmp_path / "campaign"))
    campaign.before, campaign.after = campaign_template.before, campaign_template.after
    return campaign


def test_a_run_killed_at_any_moment_leaves_a_complete_output(updated_campaign):
    kill_all = "os.killpg(0, signal.SIGKILL)"
    staged = "event == 'open' and '.geoannot-partial' in str(args[0]) and str(args[0]).endswith({!r})"
    for fault in (
        create_audit_hook(match_open_event(updated_campaign.files[0].name), kill_all),
        create_audit_hook("event == 'os.rename' and 'rides' in str(args[1])", kill_all),
        create_audit_hook("event == 'os.rename' and str(args[1]).endswith('files.csv')", kill_all),
        create_audit_hook(staged.format("report.html"), kill_all),
        create_audit_hook(staged.format("manifest.json"), kill_all),
        create_audit_hook("event == 'subprocess.Popen' and '-I' in args[1]", kill_all),
    ):
        assert updated_campaign.run_command(fault=fault)[0] == -9, fault
        assert read_published_files(updated_campaign.out) == updated_campaign.before, fault

    # Killed as the files start to move, it still moves them all.
    while_moving = (
        "import subprocess\n"
        "def communicate(self, text=None, timeout=None, original=subprocess.Popen.communicate):\n"
        "    if '-I' not in self.args: return original(self, text, timeout)\n"
        f"    self.stdin.write(text); self.stdin.close(); {kill_all}\n"
        "subprocess.Popen.communicate = communicate\n"
    )
    assert updated_campaign.run_command(fault=while_moving)[0] == -9
    for _ in range(100):
        if read_published_files(updated_campaign.out) == updated_campaign.after:
            break
        time.sleep(0.1)
    assert read_published_files(updated_campaign.out) == updated_campaign.after

    updated_campaign.run()
    assert read_published_files(updated_campaign.out) == updated_campaign.after
    assert not [
        *updated_campaign.out.rglob(".geoannot-partial*"),
        *updated_campaign.store.rglob(".geoannot-partial*"),
    ]


def test_a_worker_killed_once_loses_nothing(updated_campaign):
    flag = updated_campaign.directory / "killed"
    once = f"{match_open_event(updated_campaign.files[0].name)} and not os.path.exists({str(flag)!r})"
    status, output = updated_campaign.run_command(
        "--workers", 2, fault=create_audit_hook(once, f"os.mkdir({str(flag)!r}); os.abort()")
    )

    assert flag.exists()
    assert (status, "Skipped: 0" in output) == (0, True)
    assert read_published_files(updated_campaign.out) == updated_campaign.after


def test_a_ride_that_crashes_its_worker_is_named_and_the_others_count(updated_campaign):
    (updated_campaign.files[0].parent / "poison.csv").write_text("time,lat,lon\n")
    status, output = updated_campaign.run_command(
        "--workers", 2, fault=create_audit_hook(match_open_event("poison.csv"))
    )

    assert status == 0
    assert "poison.csv: The worker process exited" in output
    assert read_published_files(updated_campaign.out) == updated_campaign.after


@pytest.mark.parametrize("limit_bytes", [2_000, 300_000], ids=["while caching", "while publishing"])
def test_a_full_disk_keeps_the_previous_output(updated_campaign, limit_bytes):
    full = f"import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, ({limit_bytes}, {limit_bytes}))"
    status, output = updated_campaign.run_command(fault=full)

    assert status == 1
    assert "Traceback" not in output
    assert read_published_files(updated_campaign.out) == updated_campaign.before
    updated_campaign.run()
    assert read_published_files(updated_campaign.out) == updated_campaign.after


def test_two_runs_at_once_are_serialised(updated_campaign):
    with updated_campaign.start_command() as first, updated_campaign.start_command() as second:
        output = first.communicate()[0] + second.communicate()[0]
    assert (first.returncode, second.returncode) == (0, 0)
    assert "Waiting for another run" in output
    assert read_published_files(updated_campaign.out) == updated_campaign.after


def test_damaged_cache_entries_are_rebuilt_and_unrelated_files_preserved(updated_campaign):
    rng = random.Random(0)
    for path in sorted(updated_campaign.store.glob("cache/**/*")):
        if path.is_file():
            content = bytearray(path.read_bytes())
            content[rng.randrange(len(content))] ^= 1
            path.write_bytes(rng.choice([content, content, content[: len(content) // 2], b""]))
    unrelated_files = [
        directory / "notes.txt" for directory in updated_campaign.store.glob("cache/**") if directory.is_dir()
    ]
    for path in unrelated_files:
        path.write_text("mine")

    updated_campaign.run()
    assert read_published_files(updated_campaign.out) == updated_campaign.after
    assert all(path.exists() for path in unrelated_files)


@contextmanager
def start_cluster(directory, *, count=2, fault="", waits=True):
    """A real scheduler and worker processes on loopback."""

    environment = create_fault_environment(directory / "cluster", fault) | {
        "DASK_TEMPORARY_DIRECTORY": str(directory)
    }
    scheduler_file = directory / "scheduler.json"
    on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        for role in (["scheduler", "--port", "0"], *[["worker", "--nthreads", "1"]] * count):
            command = [sys.executable, "-m", "dask", *role, *on_loopback, "--scheduler-file", scheduler_file]
            process = subprocess.Popen(
                command, env=environment, stderr=subprocess.DEVNULL, start_new_session=True
            )
            stack.enter_context(process)
            stack.callback(os.killpg, process.pid, 9)
        with Client(scheduler_file=scheduler_file, timeout=120, set_as_default=False) as client:
            if count and waits:
                client.wait_for_workers(count, timeout=120)
        yield json.loads(scheduler_file.read_text())["address"]


def test_a_cluster_gives_the_same_output_and_survives_a_crashing_ride(campaign):
    (campaign.files[0].parent / "poison.csv").write_text("time,lat,lon\n")
    (crash_directory := campaign.directory / "crashes").mkdir()
    action = f"os.mkdir({str(crash_directory)!r} + '/%d' % os.getpid()); os.kill(os.getpid(), signal.SIGKILL)"
    with start_cluster(
        campaign.directory, fault=create_audit_hook(match_open_event("poison.csv"), action)
    ) as scheduler_url:
        summary = campaign.run(scheduler=scheduler_url)
    assert len(list(crash_directory.iterdir())) == 1 + executors.MAX_ATTEMPTS
    assert [status.problems[0].code for status in summary.skipped] == ["crashed"]
    assert read_published_files(campaign.out) == campaign.run_without_cache()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("import geoannot.storage.cache as c\nc.compute_code_key = lambda: 'older'", "another version"),
        ("sys.modules['geoannot'] = None", "does not have geoannot"),
        (
            "import pathlib\npathlib.Path.exists = lambda p, **_: p.name != 'rides' and os.path.exists(p)",
            "cannot access",
        ),
    ],
)
def test_an_incompatible_cluster_is_refused_at_the_start(campaign, fault, message):
    with (
        start_cluster(campaign.directory, count=1, fault=fault) as scheduler_url,
        pytest.raises(GeoannotError, match=message),
    ):
        campaign.run(scheduler=scheduler_url)
    assert not campaign.out.exists()


def test_workers_that_are_paused_for_memory_are_not_reported_as_absent(campaign, monkeypatch):
    monkeypatch.setattr(executors, "CLUSTER_TIMEOUT_S", 3.0)
    monkeypatch.setattr(executors, "_MAX_PAUSED_TIMEOUT_COUNT", 1)
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE", "0.0001")
    with start_cluster(campaign.directory, count=1, waits=False) as scheduler_url:
        with Client(scheduler_url, set_as_default=False) as client:
            wait_until(lambda: "paused" in str(client.scheduler_info()["workers"]))
        with pytest.raises(GeoannotError, match="paused for lack of memory"):
            campaign.run(scheduler=scheduler_url)


def test_a_cluster_without_workers_times_out(campaign, monkeypatch):
    monkeypatch.setattr(executors, "CLUSTER_TIMEOUT_S", 6.0)
    with (
        start_cluster(campaign.directory, count=0) as scheduler_url,
        pytest.raises(GeoannotError, match="no workers"),
    ):
        campaign.run(scheduler=scheduler_url)
