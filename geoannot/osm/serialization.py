"""Store a network as one cache entry that every worker can memory-map.

The payload is an Arrow IPC file of one row, with a list column for each array of the network.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
import pyarrow as pa

from geoannot.core.network import ARC_DTYPE, Network, NetworkIndex
from geoannot.storage.cache import (
    CHECKSUM_BYTES,
    compute_code_key,
    compute_content_key,
    compute_key,
    is_entry_valid,
    write_entry,
)


def prepare_entry(
    source_paths: Sequence[Path], directory: Path, build: Callable[[], Network], *, variant: object = None
) -> Path:
    """Return the entry in `directory` for the content of `source_paths`. Call `build` unless it is valid.

    `variant` distinguishes networks from the same files, and must have the same ``repr`` in every process.
    """
    code_key = compute_code_key("osm", "core", "settings.py")  # `Mode` orders the cost factors
    entry = directory / f"{compute_key(code_key, compute_content_key(source_paths), variant)}.network"
    if not is_entry_valid(entry):
        _write_network(build(), entry)
    return entry


def open_network(entry: Path) -> Network:
    """Memory-map the network in `entry`, so that only the pages in use are read from disk."""
    with pa.memory_map(str(entry)) as file:
        row = pa.ipc.open_file(file.read_buffer(file.size() - CHECKSUM_BYTES)).get_batch(0)
    metadata = json.loads(row.schema.metadata[b"geoannot"])
    arrays = {
        name: np.ndarray(shape, ARC_DTYPE if name == "arcs" else dtype, row[name].values.buffers()[1])
        for name, (dtype, shape) in metadata["arrays"].items()
    }
    array_fields = {field.name: arrays.pop(field.name) for field in fields(Network) if field.name in arrays}
    ways = pa.Table.from_batches([pa.RecordBatch.from_struct_array(row["ways"].values)])
    index = NetworkIndex(*(arrays.pop(name) for name in NetworkIndex._fields))
    network = Network(ways=ways, index=index, extract_date=metadata["extract_date"], **array_fields)
    vars(network).update(arrays)  # the cached properties, each of which would read the entire network
    return network


def _write_network(network: Network, entry: Path) -> None:
    names = [field.name for field in fields(Network) if field.name not in ("ways", "index", "extract_date")]
    arrays = {name: getattr(network, name) for name in (*names, *Network.SERIALIZED_PROPERTIES)}
    arrays |= network.index._asdict()
    metadata = {
        "extract_date": network.extract_date,
        "arrays": {name: (array.dtype.str, array.shape) for name, array in arrays.items()},
    }
    values = {name: pa.array(array.ravel().view(np.uint8)) for name, array in arrays.items()}
    values["ways"] = pa.StructArray.from_arrays(
        [column.combine_chunks() for column in network.ways.columns], fields=network.ways.schema
    )
    row = pa.record_batch(
        {name: pa.LargeListArray.from_arrays([0, len(value)], value) for name, value in values.items()},
        metadata={"geoannot": json.dumps(metadata)},
    )
    with write_entry(entry) as temporary_path, pa.ipc.new_file(str(temporary_path), row.schema) as writer:
        writer.write_batch(row)
