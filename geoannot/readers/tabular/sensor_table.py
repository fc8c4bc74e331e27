"""Convert a table of sensor samples to a `RawRecording`, independently of its app and file format."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from geoannot.core.arrays import Columns, FloatArray
from geoannot.core.ride import Clock, Label, Problem
from geoannot.errors import RideError
from geoannot.readers.formats.app_presets import (
    GENERIC_CSV,
    PLAIN_TABLE,
    SIMRA_INCIDENTS,
    AppPreset,
    detect_app,
)
from geoannot.readers.raw import (
    AUXILIARY_FILE_CODE,
    FIX_COLUMNS,
    SIMULATED_COLUMN,
    RawRecording,
    SensorSeries,
    UnitSource,
)
from geoannot.readers.tabular.headers import (
    SENSORS,
    ColumnSpec,
    normalize_header,
    parse_column_mapping,
    parse_header,
    strip_header_prefixes,
)
from geoannot.readers.tabular.parser import Chunk, convert_to_floats
from geoannot.readers.timestamps import (
    decode_packed_times,
    infer_time_unit,
    parse_text_times,
    unwrap_midnight,
)

MAX_ROWS = 30_000_000
TEXT_QUANTITIES = ("date", "label", "lat_hemisphere", "lon_hemisphere")

_SECONDS_PER_ARROW_UNIT = frozendict(s=1.0, ms=1e-3, us=1e-6, ns=1e-9)
_MAX_WORDS_PER_HEADER = 6

type LabelChange = tuple[int, str]
"""The index of a row at which the label changes, and the new label."""


class SensorTable:
    """Selects the columns of a table by their headers, and converts its rows.

    Parameters
    ----------
    columns
        The user's column mapping.
    sensor
        The sensor that bare x, y and z headers belong to, if the file name determines it.
    app
        The app that wrote the table, if it is known. By default it is detected from `headers`.

    Attributes
    ----------
    column_specs
        The selected columns, by index.

    Raises
    ------
    RideError
        If the table has neither positions nor samples of `sensor`, by default the accelerometer.
    """

    def __init__(
        self,
        headers: Sequence[str],
        *,
        columns: Mapping[str, str] | None = None,
        sensor: str | None = None,
        app: AppPreset | None = None,
    ) -> None:
        self._app = app or detect_app(headers)
        if self._app is SIMRA_INCIDENTS:
            raise RideError(AUXILIARY_FILE_CODE, "The file is SimRa's list of incidents, not a ride.")
        self._is_simulated = SIMULATED_COLUMN in (header.strip().lower() for header in headers)
        self._problems = [self._app.problem] if self._app.problem else []
        mapped_specs = parse_column_mapping(self._app.columns) | parse_column_mapping(columns)
        self.column_specs = _select_columns(headers, mapped_specs, sensor)
        self._indices: dict[str, list[int]] = defaultdict(list)  # by quantity, in axis order
        for index, spec in sorted(self.column_specs.items(), key=lambda item: item[1][:2]):
            self._indices[spec.quantity].append(index)
        self._drop_unusable_columns(headers)
        if not self._has_quantity("lat") and not self._has_quantity(sensor or "accel"):
            raise self._create_column_error(headers)

    def read_chunks(self, chunks: Iterable[Chunk]) -> RawRecording:
        """Convert `chunks` to a recording. Only the selected values of each chunk stay in memory."""
        arrays: dict[str, list[np.ndarray]] = defaultdict(list)
        clocks: set[Clock] = set()
        label_changes: list[LabelChange] = []
        row_count, previous_position = 0, np.full(2, np.nan)
        for chunk in chunks:
            chunk_row_count = len(next(iter(chunk.values())))
            if not chunk_row_count:
                continue
            if self._has_quantity("time"):
                times, clock = self._read_times(chunk)
                arrays["time"].append(times)
                clocks.add(clock)
            if self._has_quantity("label"):
                label_changes += _find_label_changes(self._get_column(chunk, "label"), row_count)
            for sensor in filter(self._has_quantity, SENSORS):
                arrays[sensor].append(self._read_axes(chunk, sensor, chunk_row_count))
            if self._has_quantity("lat"):
                previous_position = self._append_fixes(chunk, arrays, row_count, previous_position)
            row_count += chunk_row_count
            check_row_count(row_count)
        if not row_count:
            raise RideError("no_rows", "The table has a header but no rows.")
        columns = {name: _concatenate_chunks(arrays.pop(name)) for name in list(arrays)}
        return self._create_recording(columns, clocks - {Clock.NONE}, label_changes)

    def _has_quantity(self, quantity: str) -> bool:
        return quantity in self._indices

    def _get_column(self, chunk: Chunk, quantity: str) -> pa.Array | np.ndarray:
        return chunk[self._indices[quantity][0]]

    def _get_spec(self, quantity: str) -> ColumnSpec:
        return self.column_specs[self._indices[quantity][0]]

    def _drop_quantities(self, *quantities: str) -> None:
        for quantity in quantities:
            for index in self._indices.pop(quantity, ()):
                del self.column_specs[index]

    def _drop_unusable_columns(self, headers: Sequence[str]) -> None:
        """Drop quantities with an unknown unit, and those that lack an axis, a time or a coordinate."""
        for index, spec in list(self.column_specs.items()):
            if spec.quantity not in ("time", *TEXT_QUANTITIES) and spec.has_unknown_unit:
                if spec.quantity in ("lat", "lon", "accel") and self._has_quantity(spec.quantity):
                    message = (
                        f"The column {headers[index]!r} has an unknown unit. Correct the header, or state "
                        "the unit in a column mapping."
                    )
                    self._problems.append(Problem("unit", message))
                self._drop_quantities(spec.quantity)
        for sensor in filter(self._has_quantity, SENSORS):
            if len(self._indices[sensor]) < 3 or not self._has_quantity("time"):
                if sensor == "accel":
                    message = "The acceleration cannot be used without a time column and all three axes."
                    self._problems.append(Problem("missing_column", message))
                self._drop_quantities(sensor)
        if not (self._has_quantity("lat") and self._has_quantity("lon")):
            self._drop_quantities(*FIX_COLUMNS[1:])

    def _create_column_error(self, headers: Sequence[str]) -> RideError:
        """Return the reason why a table has neither positions nor acceleration."""
        if self._problems:
            return RideError(*self._problems[-1])
        if not self._indices and any(len(header.split()) > _MAX_WORDS_PER_HEADER for header in headers):
            return RideError("no_rows", "The file is text, but not a table.")
        excerpt = ", ".join(header[:30] for header in headers[:8]) + (", ..." if len(headers) > 8 else "")
        return RideError(
            "unknown_columns",
            f"The column names ({excerpt}) indicate neither latitude and longitude nor acceleration. "
            "If the table contains them, name them under [columns] in a job file.",
        )

    def _read_times(self, chunk: Chunk) -> tuple[FloatArray, Clock]:
        """Return the times of `chunk` in seconds and their clock, or unscaled numbers and `Clock.NONE`."""
        values = self._get_column(chunk, "time")
        if isinstance(values, pa.Array) and pa.types.is_timestamp(values.type):
            time_s = convert_to_floats(values.view(pa.int64())) * _SECONDS_PER_ARROW_UNIT[values.type.unit]
            return time_s, Clock.UTC if values.type.tz else Clock.LOCAL
        if not (isinstance(values, pa.Array) and values.type == pa.string()):
            return np.require(_convert_to_numpy(values), float, "W"), Clock.NONE
        time_s, clock = parse_text_times(values)
        if clock is Clock.TIME_OF_DAY and self._has_quantity("date"):
            dates = self._get_column(chunk, "date")
            time_s, clock = parse_text_times(pc.binary_join_element_wise(dates, values, " "))
        if clock is Clock.NONE and (cell := next(filter(None, values[:100].to_pylist()), "").strip()):
            raise RideError(
                "bad_time",
                f"The time {cell[:40]!r} lacks hours, minutes or seconds. A spreadsheet may have shortened "
                "it: send the file as the app wrote it.",
            )
        return time_s, clock

    def _read_axes(self, chunk: Chunk, sensor: str, row_count: int) -> FloatArray:
        values = np.empty((3, row_count), np.float32)
        with np.errstate(over="ignore"):
            for axis, index in enumerate(self._indices[sensor]):
                values[axis] = _convert_to_numpy(chunk[index])
                if (scale := self.column_specs[index].scale or 1) != 1:
                    values[axis] *= scale
        return values

    def _append_fixes(
        self, chunk: Chunk, arrays: dict[str, list[np.ndarray]], first_row: int, previous_position: FloatArray
    ) -> FloatArray:
        """Append the fixes of `chunk` to `arrays`, and return the (lat, lon) of its last row."""
        columns = {
            name: _convert_to_numpy(self._get_column(chunk, name))
            for name in filter(self._has_quantity, FIX_COLUMNS[1:])
        }
        lat, lon = columns["lat"], columns["lon"]
        is_fix = np.isfinite(lat) & np.isfinite(lon)
        if self._has_quantity("accel"):
            if not self._app.has_motion_on_fix_rows:
                arrays["accel"][-1][:, is_fix] = np.nan
            # Loggers repeat the last fix on every row until the next fix arrives.
            is_fix[1:] &= (lat[1:] != lat[:-1]) | (lon[1:] != lon[:-1])
            is_fix[0] &= (previous_position != (lat[0], lon[0])).any()
        fix_rows = np.flatnonzero(is_fix)
        arrays["fix_row"].append(fix_rows + first_row)
        for name, values in columns.items():
            arrays[name].append(values[fix_rows].astype(float) * (self._get_spec(name).scale or 1))
        for name, negative_letter in (("lat", "s"), ("lon", "w")):
            if self._has_quantity(f"{name}_hemisphere"):
                cells = self._get_column(chunk, f"{name}_hemisphere").take(fix_rows).tolist()
                is_negative = np.array([normalize_label(cell)[:1] == negative_letter for cell in cells], bool)
                arrays[name][-1] = np.where(is_negative, -np.abs(arrays[name][-1]), arrays[name][-1])
        return np.array([lat[-1], lon[-1]])

    def _create_recording(
        self, columns: Columns, clocks: set[Clock], label_changes: list[LabelChange]
    ) -> RawRecording:
        recording = RawRecording(format=self._app.format, clock=Clock.NONE, problems=list(self._problems))
        recording.is_simulated = self._is_simulated
        recording.fixes = {name: columns[name] for name in FIX_COLUMNS[1:] if name in columns}
        if not self._has_quantity("time"):
            return recording
        time_s = columns["time"]
        if len(clocks) > 1:
            raise RideError("bad_time", "The format of the time column changes within the file.")
        if clocks:
            (recording.clock,) = clocks
            time_s = unwrap_midnight(time_s) if recording.clock is Clock.TIME_OF_DAY else time_s
        elif not self._get_spec("time").scale and (day_time_s := decode_packed_times(time_s)) is not None:
            time_s, recording.clock = day_time_s, Clock.TIME_OF_DAY
        else:
            unit_s, recording.clock = infer_time_unit(time_s, self._get_spec("time").scale)
            time_s = time_s if unit_s == 1 else time_s * unit_s
        if self._has_quantity("lat"):
            recording.fixes["time"] = time_s[columns["fix_row"]]
        for sensor in filter(self._has_quantity, SENSORS):
            spec = self._get_spec(sensor)
            unit_source: UnitSource = "default" if spec.rank < 0 or self._app is PLAIN_TABLE else "none"
            if spec.scale or self._app not in (GENERIC_CSV, PLAIN_TABLE):
                unit_source = "stated"
            setattr(recording, sensor, SensorSeries(time_s, columns[sensor], unit_source))
        recording.labels = _create_labels(label_changes, time_s)
        return recording


def check_row_count(row_count: int) -> None:
    """Raise `RideError` if `row_count` exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise RideError("too_large", f"The table has more than {MAX_ROWS:,} rows. Split it into rides.")


def normalize_label(text: object) -> str:
    """Return `text` in lower case without surrounding spaces and full stops, or "" if it is no string."""
    return unicodedata.normalize("NFKC", text).lower().strip(" \t.") if isinstance(text, str) else ""


def _select_columns(
    headers: Sequence[str], mapped_specs: Mapping[str, ColumnSpec], sensor: str | None
) -> dict[int, ColumnSpec]:
    """Return the best-ranked column for each quantity and axis, by index."""
    selected: dict[tuple[str, int | None], tuple[int, ColumnSpec]] = {}
    for index, (header, name) in enumerate(zip(headers, strip_header_prefixes(headers), strict=True)):
        if spec := mapped_specs.get(normalize_header(header)) or parse_header(name, sensor):
            if sensor == "gravity" and spec.quantity == "accel":  # phyphox uses the same headers for both
                spec = spec._replace(quantity=sensor)
            key = spec.quantity, spec.axis
            if key not in selected or spec.rank < selected[key][1].rank:
                selected[key] = index, spec
    if ("time", None) not in selected and ("date", None) in selected:
        index, spec = selected.pop(("date", None))
        selected["time", None] = index, spec._replace(quantity="time")
    return dict(selected.values())


def _convert_to_numpy(values: pa.Array | np.ndarray) -> FloatArray:
    return convert_to_floats(values) if isinstance(values, pa.Array) else values


def _concatenate_chunks(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)


def _find_label_changes(values: pa.Array | np.ndarray, first_row: int) -> list[LabelChange]:
    """Return the changes in the label column `values`, whose rows are numbered from `first_row`."""
    if isinstance(values, pa.Array):
        values = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
        dictionary, indices = values.dictionary.to_pylist(), values.indices
        codes = (
            np.nan_to_num(convert_to_floats(indices), nan=-1)
            if indices.null_count
            else np.from_dlpack(indices)
        )
        rows = np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
        texts = [dictionary[int(code)] if code >= 0 else None for code in codes[rows]]
    else:
        rows = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        texts = values[rows].tolist()
    return [(first_row + row, normalize_label(text)) for row, text in zip(rows.tolist(), texts, strict=True)]


def _create_labels(changes: list[LabelChange], time_s: FloatArray) -> list[Label]:
    changes = [change for i, change in enumerate(changes) if i == 0 or change[1] != changes[i - 1][1]]
    labels = []
    for (start, text), (end, _) in zip(changes, [*changes[1:], (len(time_s), "")], strict=False):
        if text and not np.isnan(start_s := np.fmin.reduce(time_s[start:end])):
            last_s = np.fmax.reduce(time_s[start:end])
            # A label includes its last row, so it ends one sample interval later.
            end_s = last_s + (last_s - start_s) / max(end - start - 1, 1)
            if end < len(time_s) and last_s <= time_s[end] <= 2 * end_s - last_s:
                end_s = time_s[end]
            labels.append(Label(float(start_s), float(end_s), text))
    return sorted(labels)
