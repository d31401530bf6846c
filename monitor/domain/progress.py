"""What a worker has to store about one partition."""

from dataclasses import dataclass, field

from monitor.domain.records import FileKey, Gap, Rejection
from monitor.domain.windows import Prediction, Window


@dataclass
class Progress:
    """Everything that happened since the last save. It is stored whole or not at all."""

    offset: int | None = None  # the next one to read
    records: int = 0
    samples: int = 0
    windows: list[Window] = field(default_factory=list)
    touched: set[str] = field(default_factory=set)  # segments whose open window changed
    rejections: list[Rejection] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    files: list[FileKey] = field(default_factory=list)
    forgotten: list[FileKey] = field(default_factory=list)
    requests: set[str] = field(default_factory=set)
    predictions: list[Prediction] = field(default_factory=list)
    lag: int | None = None

    def __bool__(self) -> bool:
        return self != Progress()
