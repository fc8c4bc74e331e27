from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoannot.errors import RideError
from geoannot.readers.timestamps import parse_text_times


@given(
    datetimes=st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=9),
    notation=st.sampled_from(
        [
            ("%Y-%m-%dT%H:%M:%S.%fZ", "utc", 0),
            ("%Y-%m-%d %H:%M:%S,%f +0530", "utc", 19_800),
            ("%Y-%m-%d %H:%M:%S.%f UTC+02:00", "utc", 7200),
            ("%Y/%m/%d %H:%M:%S:%f", "local", 0),
            ("%Y-%m-%d %H:%M:%S.%f CST", "local", 0),
            ("%a, %d %b %Y %H:%M:%S.%f GMT", "utc", 0),
            ("%d.%m.%Y %H:%M:%S.%f", "local", 0),
            ("%b %d, %Y %I:%M:%S.%f %p", "local", 0),
        ]
    ),
)
def test_unambiguous_notations_are_parsed(datetimes, notation):
    pattern, clock, utc_offset_s = notation
    time_s, parsed_clock = parse_text_times(pa.array(["", *(value.strftime(pattern) for value in datetimes)]))
    expected_s = [value.replace(tzinfo=UTC).timestamp() - utc_offset_s for value in datetimes]
    np.testing.assert_allclose(time_s, [np.nan, *expected_s], atol=1e-5, rtol=0)
    assert parsed_clock == clock


def test_mixed_notations_are_parsed_and_invalid_text_is_nan():
    texts = ["9:59:58.25", "not a time", "9:59:59", "10:00:00.5", "10:00:01.25", "10:00:xx.25", "10:00:02,75"]
    expected_s = [-1.75, np.nan, -1, 0.5, 1.25, np.nan, 2.75]
    np.testing.assert_allclose(parse_text_times(pa.array(texts))[0] - 36_000, expected_s)


@pytest.mark.parametrize(
    ("template", "start_s", "clock"),
    [
        ("1970-01-02T10:00:0{}.25Z", 122_400, "utc"),
        ("1970-01-02 10:00:0{},25+02:00", 115_200, "utc"),
        ("1970-01-02 10:00:0{}:250", 122_400, "local"),
        ("1970-01-02T10:00:0{}.2500000Z", 122_400, "utc"),
        ("10:00:0{}:2500", 36_000, "time_of_day"),
    ],
)
@pytest.mark.parametrize("missing", [None, "", "1970-01-02", "1970-01-02 10:00"])
def test_iso_times_are_parsed_and_incomplete_ones_are_nan(template, start_s, clock, missing):
    time_s, parsed_clock = parse_text_times(pa.array([template.format(0), missing, template.format(1)]))
    np.testing.assert_equal(time_s, [start_s + 0.25, np.nan, start_s + 1.25])
    assert parsed_clock == clock


@pytest.mark.parametrize(
    ("texts", "code"),
    [
        (["03/05/2026 10:00:00"], "ambiguous_date"),
        (["May 2026 10:00:00"], "ambiguous_date"),
        (["3 May 10:00:00"], "ambiguous_date"),
        (["2026-13-45T10:00:00Z"], "bad_time"),
        (["2026-05-03T10:00:00Z", "2026-05-03T10:00:01"], "bad_time"),
        (["2026-05-03T10:00:00", "2026-05-03T10:00:01Z"], "bad_time"),
    ],
)
def test_ambiguous_or_inconsistent_times_are_rejected(texts, code):
    with pytest.raises(RideError) as error:
        parse_text_times(pa.array(texts))
    assert error.value.code == code
