"""The CPU time of reading and classifying a photo, compared with only decoding it in Pillow."""

import io
from functools import partial

from PIL import Image

from benchmarks.harness import SHARED_DATA, measure_cpu_s, print_table
from geoannot.errors import UsageError
from geoannot.readers.formats.photo import read_photo
from geoannot.surface.photos import METHODS, classify_photo


def measure_photo(name, data):
    photo = read_photo(data, file=name)
    row = {
        "photo": name,
        "Pillow decodes, ms": 1000 * measure_cpu_s(lambda: Image.open(io.BytesIO(data)).load()),
        "read, ms": 1000 * measure_cpu_s(partial(read_photo, data, file=name)),
    }
    for method in METHODS:
        try:
            row[f"{method}, ms"] = 1000 * measure_cpu_s(partial(classify_photo, photo, model=method))
        except UsageError:  # the extra `photos` is not installed
            row[f"{method}, ms"] = None
    return row


def main():
    crop_path = min((SHARED_DATA / "labelled/photos/sett").iterdir())
    scene = io.BytesIO()
    with Image.open(SHARED_DATA / "formats/jpeg_exif/DSCN0012.jpg") as image:
        image.resize((4032, 3024)).save(scene, "JPEG", quality=92)
    rows = [
        measure_photo("a crop of sett", crop_path.read_bytes()),
        measure_photo("a 12-megapixel scene", scene.getvalue()),
    ]
    print_table("Photos, CPU time", rows)


if __name__ == "__main__":
    main()
