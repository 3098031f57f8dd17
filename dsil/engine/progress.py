"""A bar on a terminal or in a notebook, and an occasional line in a log."""

import sys
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from tqdm import tqdm

QUIET_SECONDS = 2
LOG_SECONDS = 30
FORMAT = "{desc} {percentage:3.0f}%{bar} {elapsed} so far, {remaining} left"


class Progress:
    """Reports a step that takes a while. `show` turns this off, or shows scoring however short."""

    def __init__(self, name: str, total: float, show: bool | None, done: float = 0) -> None:
        self.name, self.total, self.silent = name, total, show is False
        self.always = bool(show) and name == "scoring"
        self.done = self.reused = done
        self.start = self.logged = time.time()
        self.bar: tqdm | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def advance(self, work: float) -> None:
        self.done = min(self.done + work, self.total)
        now = time.time()
        if self.silent or not (self.always or now - self.start > QUIET_SECONDS):
            return
        from tqdm import tqdm

        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            if self.bar is None:
                counts = {"total": self.total, "initial": self.reused}
                self.bar = tqdm(desc=self.name, bar_format=FORMAT, smoothing=0, **counts)
                self.bar.start_t = self.start
            self.bar.update(self.done - self.bar.n)
        elif now - self.logged > LOG_SECONDS or (self.always and self.done == self.total):
            self.logged, line = now, FORMAT.replace("{bar}", ",")
            state = self.done, self.total, now - self.start
            text = tqdm.format_meter(*state, prefix=self.name, bar_format=line, initial=self.reused)
            print(f"dsil: {text}", file=sys.stderr, flush=True)
