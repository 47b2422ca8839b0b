"""The public reader of features against the training loader: `python -m benchmarks.open_features 10000`.

Both read the photo and the article of each training sample of a generated archive, in one process.
"""

import sys
import tempfile
import time
import tracemalloc
from itertools import islice
from pathlib import Path

from benchmarks.scale import generate
from pipeline.training.stage import read_examples
from pipeline.writers.batches import make_context
from pipeline.writers.cache import FeatureCache
from tests.building import Desk
from warehouse.frames import open_features

_BATCH = 16


def main(photos):
    with tempfile.TemporaryDirectory() as scratch:
        generate(desk := Desk(Path(scratch)), photos)
        desk.build("BuildFeatures", inputs="image,text")
        task = desk.task("BuildFeatures", inputs="image,text")
        rows, _ = read_examples(task.result, task.settings)
        images, articles = (open_features(kind, desk.data.root) for kind in ("images", "articles"))
        widths = {"image": images[rows[0].sample_id].shape[1], "text": articles[rows[0].sample_id].shape[1]}
        cache = FeatureCache(desk.data, task.result.stores, widths)

        def public():
            for row in rows:
                images[row.sample_id], articles[row.sample_id]

        def loader():
            for start in range(0, len(rows), _BATCH):
                make_context([cache[row.keys] for row in rows[start : start + _BATCH]], task.settings.decoder, widths)

        for read in (public, loader) * 2:
            started = time.perf_counter()
            read()
            print(f"{read.__name__}: {len(rows) / (time.perf_counter() - started):,.0f} samples/s")
        for count in (photos // 10, photos):
            tracemalloc.start()
            read = sum(1 for _ in islice(open_features("images", desk.data.root).items(), count))
            print(f"{read:,} items: {tracemalloc.get_traced_memory()[1] / 2**20:.1f} MiB at most")
            tracemalloc.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]))
