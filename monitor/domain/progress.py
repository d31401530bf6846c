"""What a worker has to store about one partition."""

from dataclasses import dataclass, field

from monitor.domain.records import FileKey, Gap, Rejection, SourceId
from monitor.domain.windows import Prediction, Window


@dataclass
class Progress:
    """Everything that happened since the last save. It is stored whole or not at all."""

    offset: int | None = None  # the next one to read
    records: int = 0
    samples: int = 0
    windows: list[Window] = field(default_factory=list)
    touched: set[str] = field(default_factory=set)  # segments whose open window changed
    arrived: set[str] = field(default_factory=set)  # segments that sent a record
    rejections: list[Rejection] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    files: list[FileKey] = field(default_factory=list)
    forgotten: list[FileKey] = field(default_factory=list)
    requests: set[str] = field(default_factory=set)
    predictions: list[Prediction] = field(default_factory=list)
    lag: int | None = None
    source: SourceId | None = None  # if its mark has changed

    def __bool__(self) -> bool:
        return self != Progress()

    @property
    def rejected_records(self) -> int:
        return sum(not each.rows for each in self.rejections)

    @property
    def rejected_rows(self) -> int:
        return sum(each.rows for each in self.rejections)

    def extend(self, later: "Progress") -> None:
        """Add what followed."""
        self.offset = self.offset if later.offset is None else later.offset
        self.lag = self.lag if later.lag is None else later.lag
        self.source = later.source or self.source
        self.records += later.records
        self.samples += later.samples
        self.windows += later.windows
        self.touched |= later.touched
        self.arrived |= later.arrived
        self.rejections += later.rejections
        self.files += later.files
        self.forgotten += later.forgotten
        self.requests |= later.requests
        self.predictions += later.predictions
        for gap in later.gaps:
            self.add_gap(gap)

    def add_gap(self, gap: Gap) -> None:
        """Records that sampling passed over share a gap, so that they take one row a save."""
        if gap.sampled_out and self.gaps and self.gaps[-1].sampled_out:
            last = self.gaps.pop()
            gap = Gap(gap.partition, last.start, gap.stop, last.sampled_out + gap.sampled_out)
        self.gaps.append(gap)
