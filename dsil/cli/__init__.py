"""The `dsil` command: arguments in, a summary and an exit code out."""

import math
import signal
import sys
from collections.abc import Sequence

from dsil.cli.arguments import parser
from dsil.errors import InputError, MissingExtraError, RunError, redact

BAD_INPUT = 2
TOO_LOW = 3
RUN_AGAIN = 75
"""EX_TEMPFAIL of sysexits.h."""


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    previous = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        from dsil.cli.commands import run

        score = run(arguments)
    except (InputError, MissingExtraError) as error:
        return _fail(error, BAD_INPUT)
    except RunError as error:
        return _fail(error, RUN_AGAIN)
    except MemoryError:
        return _fail("out of memory. Set a lower --memory, and run it again", RUN_AGAIN)
    except Stopped as stop:
        kept = "; the same command carries on" if getattr(arguments, "out", None) else ""
        return _fail(f"stopped by {signal.Signals(stop.number).name}{kept}", 128 + stop.number)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if score is not None and score < (least := getattr(arguments, "fail_under", -math.inf)):
        return _fail(f"the score, {score:.6f}, is below --fail-under {least:g}", TOO_LOW)
    return 0


def _stop(number: int, _frame: object) -> None:
    raise Stopped(number)


def _fail(message: object, code: int) -> int:
    print(f"dsil: error: {redact(message)}", file=sys.stderr)
    return code
