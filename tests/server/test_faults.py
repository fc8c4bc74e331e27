"""The server with an unmounted rides directory, a full disk, and killed processes."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.campaigns import create_fault_environment, read_published_files
from tests.server.sites import create_gpx, create_route_gpx, start_server, wait_until

pytestmark = pytest.mark.slow

# In every process, publishing fails in the way that the file `fault` names, if it exists.
PUBLISHING_FAULT = """
def inject_fault(event, arguments):
    if event == "open" and str(arguments[0]).endswith("/assets/data.js") and os.path.exists({path!r}):
        if open({path!r}).read() == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(28, "No space left on device")
sys.addaudithook(inject_fault)
"""


def list_session_processes(session_id):
    """Return the parent id of each live process in the session, by its id."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent_id, _, session, *_ = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if int(session) == session_id and state != "Z":
            parents[int(path.parent.name)] = int(parent_id)
    return parents


def test_unmounted_rides_directory_is_not_recreated_and_the_map_stays(tmp_path, fleet_directory):
    def verify_unavailable(site):
        for response in (
            site.upload_file(link, "new.gpx", create_gpx(1)),
            site.http.delete(f"{link}files/{name}"),
        ):
            assert (response.status_code, str(tmp_path) in response.text) == (503, False)
        status = site.wait_for_run(link)
        assert (status["available"], len(status["files"])) == (False, 1)
        assert read_published_files(site.out) == published

    with start_server(tmp_path) as site:
        link, operator_link = site.create_link("rider-01"), site.create_link("operator", operator=True)
        response = site.upload_file(link, "ride.gpx", create_route_gpx(fleet_directory, rider=0, day=1))
        name = response.json()["files"][0]["name"]
        assert site.wait_for_run(link)["files"][0]["state"] == "published"
        published = read_published_files(site.out)
        site.rides.rename(tmp_path / "unmounted")
        verify_unavailable(site)
    with start_server(tmp_path) as site:
        verify_unavailable(site)
        assert not site.rides.exists()
    site.rides.mkdir()  # an empty mount point
    with start_server(tmp_path) as site:
        verify_unavailable(site)
        assert str(site.rides) in site.http.get(operator_link + "dashboard").json()["last_run"]["error"]
        site.rides.rmdir()
        (tmp_path / "unmounted").rename(site.rides)
        assert site.http.get(f"{link}files/{name}").is_success


def test_full_disk_is_named_to_the_operator_and_a_withdrawal_survives_a_killed_run(
    tmp_path, fleet_directory, capfd
):
    fault_file = tmp_path / "fault"
    environment = create_fault_environment(tmp_path / "site", PUBLISHING_FAULT.format(path=str(fault_file)))
    with start_server(tmp_path, environment=environment) as site:
        link, operator_link = site.create_link("rider-01"), site.create_link("operator", operator=True)
        response = site.upload_file(link, "ride.gpx", create_route_gpx(fleet_directory, rider=0, day=1))
        site.wait_for_run(link)

        fault_file.write_text("full")
        site.http.put(f"{operator_link}marks/{site.read_table().edge_id.iloc[0]}/sett")
        assert str(tmp_path) not in str(site.wait_for_run(link))
        error = site.http.get(operator_link + "dashboard").json()["last_run"]["error"]
        assert str(tmp_path) in error
        assert "full" in error
        assert site.get_manifest()["rides"] == 1

        fault_file.write_text("kill")
        site.http.delete(f"{link}files/{response.json()['files'][0]['name']}")
        site.wait_for_run(link)
        for prefix in ("/", f"{operator_link}map/"):
            assert site.http.get(f"{prefix}edges.pmtiles").status_code == 404
            assert "offline" in site.http.get(prefix).text
    log = capfd.readouterr().err
    assert error in log
    assert "Traceback" not in log


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_descendant_outlives_a_killed_server(tmp_path):
    # Reading the ride blocks, as a long task would.
    fault = (
        "import time\nsys.addaudithook(lambda event, arguments: event == 'open' and "
        "str(arguments[0]).endswith('slow.gpx') and "
        f"(os.mkdir({str(tmp_path / 'blocked')!r}) or time.sleep(600)))"
    )
    (tmp_path / "rides" / "rider-01").mkdir(parents=True)
    (tmp_path / "rides" / "rider-01" / "slow.gpx").write_bytes(create_gpx(1))
    with start_server(tmp_path, environment=create_fault_environment(tmp_path / "site", fault)) as site:
        server_id = site.process.pid
        wait_until((tmp_path / "blocked").exists)
        parents = list_session_processes(server_id)
        assert any(parents.get(parent_id) == server_id for parent_id in parents.values())  # a grandchild
        os.kill(server_id, signal.SIGKILL)
        wait_until(lambda: not list_session_processes(server_id), timeout_s=20)
