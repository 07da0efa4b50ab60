"""Gives a task's loggers the program's levels, and sends their records to the program's handlers."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from framework.protocol.printed import LogFields, encode_record
from mapreduce.shipping.settings.setting import Setting

_SENT = "_sent_to_program"  # This attribute marks a record that has been sent.


class _Logger(NamedTuple):
    """Describes one of the program's loggers."""

    level: int
    propagate: bool = True
    disabled: bool = False
    handled_from: int | None = None  # the lowest level that one of its handlers takes
    silenced: bool = False  # Its only handlers are NullHandlers.


class _Logging(NamedTuple):
    """Describes how the program has configured logging."""

    loggers: dict[str, _Logger]
    disabled_to: int  # the level given to `logging.disable`
    level_names: dict[str, int]
    captures_warnings: bool


def logging_settings() -> Iterator[Setting]:
    """Yield the setting for logging, unless the program has left all of it as Python starts."""
    every = [logging.root, *logging.root.manager.loggerDict.values()]
    loggers = {logger.name: _describe(logger) for logger in every if isinstance(logger, logging.Logger)}
    changed = {
        name: each for name, each in loggers.items() if name == "root" or each != _Logger(logging.NOTSET)
    }
    captures_warnings = vars(logging)["_warnings_showwarning"] is not None
    state = _Logging(changed, logging.root.manager.disable, logging.getLevelNamesMapping(), captures_warnings)
    has_own_levels = not all(hasattr(logging, name) for name in logging.getLevelNamesMapping())
    has_own_loggers = state.loggers != {"root": _Logger(logging.WARNING)}
    if has_own_loggers or has_own_levels or state.disabled_to or state.captures_warnings:
        yield Setting("logging", partial(_configure, state), "logging settings", shapes_result=False)


def _describe(logger: logging.Logger) -> _Logger:
    levels = [handler.level for handler in logger.handlers if not isinstance(handler, logging.NullHandler)]
    silenced = bool(logger.handlers) and not levels
    return _Logger(
        level=logger.level,
        propagate=logger.propagate,
        disabled=logger.disabled,
        handled_from=min(levels, default=None),
        silenced=silenced,
    )


def _configure(state: _Logging, logging: Any) -> None:
    """In a task: configure logging as the program has, with handlers that send records to it.

    Handlers that an import has added again are replaced, or a record would be written twice.
    """
    for name, level in state.level_names.items():
        if name not in logging.getLevelNamesMapping():
            logging.addLevelName(level, name)
    for name, wanted in state.loggers.items():
        logger = logging.getLogger(name)
        logger.setLevel(wanted.level)
        logger.propagate, logger.disabled = wanted.propagate, wanted.disabled
        if wanted.handled_from is not None:
            logger.handlers = [_ToProgram(wanted.handled_from)]
        elif wanted.silenced:
            logger.handlers = [logging.NullHandler()]
    logging.disable(state.disabled_to)
    if state.captures_warnings:
        logging.captureWarnings(True)


class _ToProgram(logging.Handler):
    """Sends a record once, however many loggers it passes. The program's own loggers then pass it up."""

    def emit(self, record: logging.LogRecord) -> None:
        if _SENT in vars(record):
            return
        try:
            sent = vars(record) | {"msg": record.getMessage(), "args": None, "exc_info": None}
            if record.exc_info:
                sent["exc_text"] = logging.Formatter().formatException(record.exc_info)
            del sent["relativeCreated"]  # It counts from the start of this process.
            sent.pop("message", None)
            vars(record)[_SENT] = True
            # This does not use sys.stderr, which the task may have redirected.
            with open(2, "wb", closefd=False) as stream:
                stream.write(encode_record(sent))
        except Exception:
            self.handleError(record)


def handle(record: LogFields) -> None:
    """In the program: give a record that a task has sent to the logger of the same name."""
    logging.getLogger(record["name"]).handle(logging.makeLogRecord(record))
