"""A model for each camera, through the real daemon between Kafka and PostgreSQL."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.cameras import day, scale
from benchmarks.cameras.rig import Cameras, Catalogue
from benchmarks.common import images
from tests.support.kafka import Kafka
from tests.support.postgres import Postgres

PARTS = {
    "day": day.play,
    "day-without-zoo": partial(day.play, with_zoo=False),
    "together": scale.shift_together,
    "rate": scale.compare_rates,
    "heal": scale.time_healing,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder holding train/ and test/")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    catalogue = Catalogue(images.load(options.images))
    folder = Path(tempfile.mkdtemp(prefix="cameras-"))
    print(f"The daemons' logs are in {folder}")
    with Kafka() as kafka, Postgres() as postgres:
        for part in options.only:
            print(f"\n{part}:", flush=True)
            PARTS[part](partial(Cameras, folder / part, kafka, postgres, catalogue), options.seed)


if __name__ == "__main__":
    main()
