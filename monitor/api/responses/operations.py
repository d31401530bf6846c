"""A replica's own state."""

from pydantic import Field

from monitor.api.responses.base import Answer, Time


class ProbeAnswer(Answer):
    ok: bool
    problems: dict[str, str] = Field(description="Empty unless the caller may read.")


class AboutAnswer(Answer):
    version: str
    time: Time
    tokens: bool = Field(description="Whether requests need a token.")
    may_act: bool = Field(description="Whether this caller may take actions.")
    inputs_hidden: str | None = Field(description="Why this caller may not see inputs, if so.")
    caller: str | None = Field(description="The name of this caller's token, if it has one.")
    streams: list[str]
    problems: dict[str, str] = Field(description="What keeps this replica from being ready.")


class BacklogAnswer(Answer):
    destination: str
    messages: int
    oldest: Time
    attempts: int = Field(description="Of the message tried most.")
    error: str | None


class ReplicaReloadAnswer(Answer):
    host: str
    pid: int
    needs_restart: list[str] = Field(description="Changed keys that a reload does not apply.")


class ReloadAnswer(Answer):
    replicas: list[ReplicaReloadAnswer]
