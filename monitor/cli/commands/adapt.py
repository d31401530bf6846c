"""`adapt`: derive a model for some shifted inputs, by hand."""

from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option

from monitor.cli.options import CONFIG, ConfigFile, Files, Json, ModelName, StreamName
from monitor.cli.output import Printer
from monitor.domain.errors import UsageError

if TYPE_CHECKING:
    from monitor.scoring.ports import Catalogue


def adapt(
    files: Files,
    output: Annotated[Path, Option("--output", "-o", help="Where to write the checkpoint.")],
    model: ModelName = None,
    seconds: Annotated[
        float | None,
        Option(min=1, max=86_400, help="The time budget. By default, swap.adapt.budget or 300."),
    ] = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Write a copy of a model that is adapted to these inputs, if that is shown to help."""
    from monitor.cli.workbench import workbench
    from monitor.config.stream.swap import AdaptSettings
    from monitor.offline.sampling import spread_sample
    from monitor.scoring.adapting import derive

    if output.exists():
        raise UsageError(f"{output} exists; remove it, or choose another --output")
    with Printer(as_json) as out, workbench(config, stream) as bench:
        scorers, swap = bench.stream.scorers, bench.stream.settings.swap
        named = model or bench.active
        origin = scorers.zoo.derived(named)
        parent = bench.scorer(origin.parent if origin else named)
        name = parent.model.name
        bench.warn_if_stale(parent)
        batches = spread_sample(bench.stream.read_reference(files, parent), swap.max_samples)
        paths = scorers.zoo.entries[name].reference
        reference = partial(bench.stream.read_reference, paths, parent) if paths else None
        usual = swap.adapt.budget if swap.adapt else AdaptSettings.model_fields["budget"].default
        budget = timedelta(seconds=seconds) if seconds else usual
        reason, made = derive.adapt(
            scorers, name, batches, reference, budget, swap.min_accuracy_gain
        )
        if made:
            _write(scorers.zoo, name, made.changes, output)
        row = {
            "outcome": "adapted" if made else "kept",
            "reason": reason,
            "weights": str(output) if made else None,
            "model": name,
            "method": made.method if made else None,
            "version": made.version if made else None,
        }
        if as_json:
            out.rows([row], {})
        out.say(f"Wrote {output}: {reason}." if made else f"Kept {name}: {reason}.")


def _write(zoo: "Catalogue", parent: str, changes: bytes, output: Path) -> None:
    """The checkpoint appears whole or not at all, after any external data that it points to."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=output.parent, prefix=".") as folder:
            for path in reversed(zoo.write_derived(parent, changes, Path(folder, output.name))):
                path.replace(output.with_name(path.name))
    except OSError as error:
        raise UsageError(f"--output: {output} cannot be written: {error.strerror}") from None
