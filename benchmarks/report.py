"""Times the report with 23,000 test captions: `python -m benchmarks.report data/reports/report-newsroom.html`.

The gallery of a real report is repeated up to that number, with its photos at the size that so many would get.
"""

import argparse
import base64
import json
import re
import shutil
import tempfile
import time
from pathlib import Path

from pipeline.report.gallery import thumbnail
from tests.pages import chromium

_DATA = re.compile(r'<script type="application/json" id="([\w-]+)">(.*?)</script>', re.DOTALL)
_ACTIONS = {
    "sort": "controls.order.value = 'worst'; selectPhotos()",
    "search": "controls.search.value = 'the city'; selectPhotos()",
    "next page": "controls.search.value = ''; selectPhotos(); turnPage(1)",
}


def enlarged(page, count):
    """Return the page with its gallery repeated up to `count` photos."""
    blocks = {name: json.loads(text) for name, text in _DATA.findall(page)}
    index = blocks.pop("index")
    size = index["chunkSize"]
    details = [photo for chunk in blocks.values() for photo in chunk]
    for photo in details:
        if "image" in photo:
            photo["image"] = thumbnail(base64.b64decode(photo["image"].partition(",")[2]), count)
    details = (details * count)[:count]
    index["photos"] = (index["photos"] * count)[:count]
    blocks = {f"chunk-{at // size}": details[at : at + size] for at in range(0, count, size)} | {"index": index}
    texts = {
        name: json.dumps(block, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
        for name, block in blocks.items()
    }
    data = "".join(f'<script type="application/json" id="{name}">{text}</script>' for name, text in texts.items())
    return _DATA.sub("", page).replace("</main>", f"</main>{data}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--photos", type=int, default=23_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium(shutil.which, Path(scratch)) as browser:
        path = Path(scratch, "report.html")
        path.write_text(enlarged(arguments.report.read_text(encoding="utf-8"), arguments.photos), encoding="utf-8")
        started = time.perf_counter()
        browser.get(path.as_uri())
        shown = browser.execute_script("return byId('count').textContent")
        print(f"{path.stat().st_size / 1e6:.0f} MB opened in {time.perf_counter() - started:.1f} s: {shown}")
        for name, script in _ACTIONS.items():
            timed = f"const t = performance.now(); {script}; document.body.offsetHeight; return performance.now() - t"
            print(f"{name}: {browser.execute_script(timed):.0f} ms")


if __name__ == "__main__":
    main()
