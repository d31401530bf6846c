"""python -m benchmarks.alarms IMAGE_FOLDER [--only PART]"""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.common import images

PARTS = ("rates", "budget", "power", "pretrained", "paper", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure false alarms and detection.")
    parser.add_argument("images", type=Path, help="a folder holding train/ and test/")
    parser.add_argument("--only", action="append", choices=PARTS, help="may be repeated")
    parser.add_argument("--plots", type=Path, default=Path("docs/benchmarks"))
    arguments = parser.parse_args()
    data = images.load(arguments.images)
    arguments.plots.mkdir(parents=True, exist_ok=True)
    for part in arguments.only or PARTS:
        print(f"## {part}\n", flush=True)
        import_module(f"benchmarks.alarms.{part}").run(data, arguments.plots)


if __name__ == "__main__":
    main()
