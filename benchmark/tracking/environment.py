"""Keeps MLflow off the terminal and off the network, apart from the tracking server."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def tracking_uri() -> str | None:
    """The store that the user chose in place of the workspace's own."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://", "databricks"))


def without_password(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def configure_client() -> None:
    """MLflow takes these settings only from the environment, and some of them at import."""
    # The mirror does the retrying: a blind second `create_run` would make a second run.
    os.environ.update(QUIET, MLFLOW_CONFIGURE_LOGGING="false", MLFLOW_HTTP_REQUEST_MAX_RETRIES="0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = LogFile(path, encoding="utf-8", delay=True)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    loggers = [logging.getLogger(name) for name in ("mlflow", "alembic", "sqlalchemy", "benchmark.tracking")]
    before = [(logger.handlers, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
    try:
        yield
    finally:
        for logger, (handlers, propagate) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
        with suppress(OSError):
            handler.close()


class LogFile(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        return without_password(super().format(record))

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk must not put tracebacks on the terminal."""
