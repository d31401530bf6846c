"""Structured logs on standard error, libraries' included."""

import logging
import sys
from typing import Any

import structlog

_CHATTY = ("alembic", "apprise", "apscheduler", "httpcore", "httpx", "kafka", "PIL", "urllib3")


def configure_logs(level: str, style: str) -> None:
    """`style` is text, json, or auto: text on a terminal."""
    terminal = sys.stderr.isatty()
    shared: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    renderer = (
        structlog.dev.ConsoleRenderer(
            colors=terminal, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
        )
        if style == "text" or (style == "auto" and terminal)
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared)
    )
    threshold = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.getLogger("monitor").setLevel(threshold)
    logging.captureWarnings(True)
    # Their lines may hold URLs with secrets, and their failures reach us as exceptions anyway.
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("monitor"),
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
    )
