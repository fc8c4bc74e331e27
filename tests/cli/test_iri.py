import io

import numpy as np
import pytest

STATION_M = np.arange(0, 120.01, 0.25)
HEIGHT_M = (0.004 * np.sin(STATION_M) + 0.001 * np.sin(3.1 * STATION_M)).round(5)


def parse_output(text):
    return np.genfromtxt(io.StringIO(text), delimiter=",", skip_header=1, ndmin=2)


def format_csv(header, *columns, separator=","):
    return header + "".join(
        "\n" + separator.join(f"{v:.7f}" for v in row) for row in zip(*columns, strict=True)
    )


VALID_PROFILE = format_csv("distance_m,elevation_m", STATION_M, HEIGHT_M)


@pytest.fixture
def run_iri(cli, tmp_path):
    def run_command(text, *options):
        (tmp_path / "profile.csv").write_text(text)
        return cli("iri", "profile.csv", *options)

    return run_command


@pytest.mark.parametrize("segment_m", [20, 100])
def test_iri_matches_an_independent_implementation(cli, shared, segment_m):
    directory = shared / "profiles" / "sroubek"
    result = cli("iri", directory / "profile_1.txt", "--segment", segment_m)
    assert result.out.startswith("start_m,end_m,iri_m_per_km\n")
    expected = parse_output((directory / f"expected_iri_{segment_m}m.csv").read_text())
    assert parse_output(result.out) == pytest.approx(expected, rel=2e-4)


def test_finely_spaced_profile_is_smoothed(cli, shared):
    [[_, _, value]] = parse_output(cli("iri", shared / "profiles" / "fine-spacing.csv").out)
    assert value == pytest.approx(1.43, abs=0.005)


@pytest.mark.parametrize(
    "text",
    [
        format_csv("", STATION_M, HEIGHT_M, separator=" "),
        format_csv("Survey of 3 May\n\nSTATION;Height", STATION_M, HEIGHT_M, separator=";").replace(".", ","),
        format_csv("Chainage (km),height in mm", STATION_M / 1000, HEIGHT_M * 1000),
        format_csv("Distance,Elevation\nft,in", STATION_M / 0.3048, HEIGHT_M / 0.0254),
        format_csv("no,z,x", np.arange(len(STATION_M)), HEIGHT_M, STATION_M),
        format_csv("distance,left,right", STATION_M, 0.5 * HEIGHT_M, 1.5 * HEIGHT_M),
        format_csv("distance,height", STATION_M[::-1], HEIGHT_M[::-1]),
        format_csv("distance,height", STATION_M.repeat(2), HEIGHT_M.repeat(2)),
    ],
    ids=["no header", "spreadsheet", "units", "units row", "order", "tracks", "decreasing", "duplicates"],
)
def test_iri_is_independent_of_file_format(run_iri, text):
    expected = parse_output(run_iri(VALID_PROFILE, "--segment", 50).out)
    assert len(expected) == 2
    assert parse_output(run_iri(text, "--segment", 50).out) == pytest.approx(expected, abs=2e-4)


def test_options_select_column_and_unit(run_iri):
    text = format_csv("s,a,b", STATION_M, 0 * HEIGHT_M, 1000 * HEIGHT_M)
    assert run_iri(text, "--column", "B", "--height-unit", "mm").out == run_iri(VALID_PROFILE).out


def test_segment_with_a_gap_has_no_iri(run_iri):
    mask = (STATION_M < 55) | (STATION_M > 90)
    result = run_iri(format_csv("distance,height", STATION_M[mask], HEIGHT_M[mask]), "--segment", 50)
    assert np.isnan(parse_output(result.out)[:, 2]).tolist() == [False, True]
    assert "gaps" in result.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        (format_csv("height", HEIGHT_M), "needs a column of distances"),
        (format_csv("distance,height", STATION_M, 1000 * HEIGHT_M), "--height-unit"),
        (format_csv("distance,height", STATION_M / 1000, HEIGHT_M), "--distance-unit"),
        (format_csv("s,a,b", STATION_M, HEIGHT_M, HEIGHT_M), "--column"),
        (VALID_PROFILE + "\n7,0.1", "7 m follows 120 m"),
        (VALID_PROFILE + "\n121,high", "'high'"),
    ],
    ids=["empty", "one column", "mm", "km", "unnamed", "unordered", "text"],
)
def test_invalid_profile_exits_with_1_and_names_the_cause(run_iri, text, cause):
    result = run_iri(text)
    assert (result.status, result.out) == (1, "")
    assert cause in result.err


@pytest.mark.parametrize("option", ["--segment=0", "--segment=nan", "--segment=1e-9", "--height-unit=ells"])
def test_invalid_option_exits_with_2(run_iri, option):
    assert run_iri(VALID_PROFILE, option).status == 2
