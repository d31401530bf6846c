"""`init` and `demo`: the first things that a new user runs."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli.options import CONFIG, ConfigFile
from monitor.domain.errors import UsageError

STARTER = Path(__file__).parent.parent / "starter"
_SAMPLES = {"day": "clean", "night": "night"}


def init(
    folder: Annotated[Path | None, Argument(help="By default, that of --config.")] = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Write a working, commented config, with an example zoo and sample records to replace."""
    from monitor.demo.data import held_out

    config = folder / config if folder else config
    root = config.parent
    copies = {config: STARTER / "config.yaml"}
    copies |= {root / "zoo" / file.name: file for file in (STARTER / "zoo").glob("*.*")}
    samples = {root / "samples" / f"{name}.npz": shift for name, shift in _SAMPLES.items()}
    if config.exists():
        raise UsageError(f"{config} exists; move it away, or give another folder")
    has_zoo = (root / "zoo" / "zoo.yaml").exists()
    if clashes := [] if has_zoo else [path for path in (*copies, *samples) if path.exists()]:
        raise UsageError(f"{clashes[0]} exists; move it away, or give another folder")
    (root / "spool").mkdir(parents=True, exist_ok=True)
    (root / "zoo").mkdir(exist_ok=True)
    if has_zoo:
        shutil.copyfile(copies[config], config)
        print(
            f"Wrote {config}. Set its `model` to one of your zoo's, then run `drift-monitor check`."
        )
        return
    for path, original in copies.items():
        shutil.copyfile(original, path)
    for path, shift in samples.items():
        held_out()[:1024].shifted(shift).save(path)
    print(
        f"Wrote {config}, an example zoo and two sample records. In that folder, try:\n\n"
        "  drift-monitor check\n"
        "  drift-monitor score samples/day.npz samples/night.npz\n"
        "  drift-monitor send samples/day.npz samples/night.npz\n"
        "  drift-monitor run"
    )


def demo(
    folder: Annotated[Path | None, Option(help="Keep its files here.")] = None,
) -> None:
    """Train a small model, and watch the daemon explain a fault and heal one camera."""
    from monitor.demo.show import run_demo

    run_demo(folder, serve=sys.stdin.isatty() and sys.stdout.isatty())
