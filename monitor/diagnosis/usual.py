"""What known-good inputs are like, and how some others differ from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto

import numpy as np

from monitor.diagnosis.changes import Change, Property, Trend
from monitor.diagnosis.inputs import arrays, images, tables, tokens
from monitor.diagnosis.inputs.pixels import PixelRange
from monitor.diagnosis.inputs.tables import TableColumn
from monitor.diagnosis.norms import Doubt, Gaps, PropertyNorm, Traits
from monitor.domain.moments import Floats, Integers

FEWEST_DIAGNOSED = 8

# The model's own test knows far more of the class mix than these few properties do. So they need
# little margin once it has found a shift, and a wide one to speak against it.
_DOUBTS = {True: Doubt(3, 0.2), None: Doubt(3.5, 0.6), False: Doubt(3.5, 0.9)}
_FAR_OUT = 2.5  # deviations, for a few samples in which the model has found no shift

CONTENT = Change(
    Property.CONTENT,
    Trend.CHANGED,
    "the content changed, though no plain property of the inputs did",
)
UNEXPLAINED = Change(Property.INPUTS, Trend.CHANGED, "the inputs changed")


class Form(StrEnum):
    """What is measured. All but pixels are taken as the network is given them."""

    PIXELS = auto()  # images before preprocessing
    TENSORS = auto()  # images as floats
    ROWS = auto()
    TOKENS = auto()
    ARRAYS = auto()


@dataclass(frozen=True, eq=False)
class Usual:
    """Statistics of known-good inputs. The fields' names are a stored format."""

    samples: int
    norms: Mapping[str, PropertyNorm]  # by form
    mix: Floats | None = None  # of the model's predictions
    scale: PixelRange | None = None  # of tensors
    vocabulary: Integers | None = None


def input_changes(
    form: Form,
    norm: PropertyNorm,
    traits: Traits,
    shifted: bool | None,
    frames: float = 1.0,
    columns: Sequence[TableColumn] = (),
) -> list[Change]:
    """The most telling first. `shifted` is the model's own verdict, if it has one."""
    gaps = Gaps(norm, traits, _DOUBTS[shifted]._replace(frames=frames))
    changes = _named(form, gaps, columns)
    if changes and changes[0].property in _WHOLE:
        return changes
    return _of_a_part(form, gaps, is_unconfirmed=shifted is False) or changes


_WHOLE = (Property.NORMALISATION, Property.BLANK, Property.FROZEN)
_LOCAL = {Form.PIXELS: images.LOCAL, Form.TENSORS: images.LOCAL, Form.TOKENS: ("length",)}


def _named(form: Form, gaps: Gaps, columns: Sequence[TableColumn] = ()) -> list[Change]:
    """A wide margin may hide a cause and pass its side effect, so a narrow one does the naming."""
    if not (changes := _changes(form, gaps, columns)) or form is Form.ROWS:
        return changes
    narrow = _DOUBTS[True]._replace(frames=gaps.doubt.frames)
    return _changes(form, Gaps(gaps.norm, gaps.traits, narrow), columns) or changes


def _changes(form: Form, gaps: Gaps, columns: Sequence[TableColumn] = ()) -> list[Change]:
    match form:
        case Form.PIXELS | Form.TENSORS:
            return images.image_changes(gaps, are_floats=form is Form.TENSORS)
        case Form.ROWS:
            return tables.row_changes(gaps, columns)
        case Form.TOKENS:
            return tokens.token_changes(gaps)
        case Form.ARRAYS:
            return arrays.array_changes(gaps)


def _of_a_part(form: Form, gaps: Gaps, is_unconfirmed: bool) -> list[Change]:
    """The change of a minority that stands out, if the other samples are as usual."""
    rows, size = gaps.outliers(_LOCAL.get(form, ())), len(gaps.traits)
    if rows is None or len(rows) > 0.6 * size:
        return []
    if _changes(form, gaps.among(np.setdiff1d(np.arange(size), rows))):
        return []
    share, subjects = len(rows) / size, (images.SUBJECT, tokens.SUBJECT)
    doubt = gaps.doubt._replace(deviations=_FAR_OUT) if is_unconfirmed else gaps.doubt
    # They were picked for being extreme, so only their first change is believed.
    return [
        replace(change, text=f"{share:.0%} of {change.text}", share=share)
        for change in _named(form, Gaps(gaps.norm, gaps.traits[rows], doubt))[:1]
        if change.text.startswith(subjects)
    ]
