"""python -m benchmarks.exported IMAGE_FOLDER [--only PART] [--model NAME]"""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.exported.networks import MODELS, Network
from monitor.models.threads import set_threads

PARTS = ("cost", "detection", "parity", "memory")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure exported models and early layers.")
    parser.add_argument("images", type=Path, help="a folder holding train/ and test/")
    parser.add_argument("--only", action="append", choices=PARTS, help="may be repeated")
    parser.add_argument("--model", action="append", choices=MODELS, help="may be repeated")
    parser.add_argument("--rounds", type=int, default=9, help="of each timing")
    options = parser.parse_args()
    set_threads(1)
    for part in options.only or PARTS:
        for title in options.model or MODELS:
            print(f"## {part}: {title}\n", flush=True)
            import_module(f"benchmarks.exported.{part}").run(Network(MODELS[title]), options)


if __name__ == "__main__":
    main()
