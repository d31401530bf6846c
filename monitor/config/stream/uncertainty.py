"""The estimator that adds epistemic and aleatoric uncertainty to a stream's windows."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from monitor.config.base import Name, Settings

MAX_PASSES = 200
MAX_MEMBERS = 16  # they all stay loaded

Share = Annotated[float, Field(gt=0, le=1)]


class McDropoutSettings(Settings):
    type: Literal["mc_dropout"]
    passes: Annotated[int, Field(ge=2, le=MAX_PASSES)] = 10
    share: Share = 1.0


class EnsembleSettings(Settings):
    type: Literal["ensemble"]
    members: tuple[Name, ...]
    share: Share = 1.0

    @field_validator("members")
    @classmethod
    def _several(cls, members: tuple[str, ...]) -> tuple[str, ...]:
        if not 2 <= len(members) <= MAX_MEMBERS:
            raise ValueError(f"name from 2 to {MAX_MEMBERS} zoo models, not {len(members)}")
        for name in members:
            if members.count(name) > 1:
                raise ValueError(f"{name} is named twice; keep one")
        return members


class SngpSettings(Settings):
    type: Literal["sngp"]


UncertaintySettings = Annotated[
    McDropoutSettings | EnsembleSettings | SngpSettings, Field(discriminator="type")
]
