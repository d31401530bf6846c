"""`instrument`: a copy of an ONNX model that reports its own moments."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli.options import Json
from monitor.cli.output import Printer
from monitor.domain.errors import ModelError, UsageError


def instrument(
    model: Annotated[Path, Argument(metavar="MODEL.onnx", help="It is left as it is.")],
    output: Annotated[Path, Option("--output", "-o", help="Where to write the copy.")],
    layers: Annotated[
        list[str] | None,
        Option(help="A pattern, as in drift.layers. Repeat it for more. By default, *."),
    ] = None,
    first_layers: Annotated[
        int | None, Option(min=1, help="Only so many of them, as in drift.first_layers.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Copy an ONNX model with one more output, its moments, for GraphProbe to send."""
    from monitor.models.backends.exported.files import is_program
    from monitor.models.backends.opening import require_onnx

    if is_program(model):
        raise ModelError(f"{model} is not ONNX; export the network with torch.onnx.export")
    for path in (output, output.with_name(f"{output.name}.data")):
        if path.exists():
            raise UsageError(f"{path} exists; remove it, or choose another --output")
    require_onnx()
    from monitor.models.backends.onnx import instrument as onnx
    from monitor.models.backends.onnx.moments_output import MOMENTS

    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        copy = onnx.instrument(model, output, layers or ["*"], first_layers)
    except ModelError as error:
        raise ModelError(f"{model} cannot be instrumented: {error}") from error.__cause__
    with Printer(as_json) as out:
        if as_json:
            out.rows([asdict(copy) | {"files": list(map(str, copy.files))}], {})
            return
        out.say(f"Wrote {' and '.join(map(str, copy.files))}, version {copy.version[:12]}.")
        out.say(
            f"Its output {MOMENTS} has {copy.columns:,} columns, for {len(copy.layers)} layers. "
            f"On noise, its other outputs moved by {copy.largest_change:.1g} of their largest."
        )
        if copy.needs_baseline:
            out.say("These layers have no running statistics, so calibrate the model.")
