"""Saying on standard error what a long command is doing."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

#: Seconds between updates of a terminal's line, and between the lines of a log.
_TERMINAL_INTERVAL, _LOG_INTERVAL = 0.5, 10.0


class Progress:
    """Times the stages of a command. One that ends within an interval is not shown."""

    def __init__(self, quiet: bool) -> None:
        self.seconds: dict[str, float] = {}
        #: Follows the stage's description.
        self.detail = ""
        self._quiet = quiet

    @contextlib.contextmanager
    def stage(self, name: str, description: str) -> Iterator[None]:
        start, done, self.detail = time.perf_counter(), threading.Event(), ""
        reporter = threading.Thread(target=self._report, args=(description, start, done))
        # The work matters more than its report, where the system refuses a thread.
        with contextlib.suppress(RuntimeError):
            reporter.start()
        try:
            yield
        finally:
            self.seconds[name] = time.perf_counter() - start
            done.set()
            if reporter.is_alive():
                reporter.join()

    def _report(self, description: str, start: float, done: threading.Event) -> None:
        if self._quiet or sys.stderr is None:
            return
        is_terminal, is_shown = sys.stderr.isatty(), False
        with contextlib.suppress(OSError):
            while not done.wait(_TERMINAL_INTERVAL if is_terminal else _LOG_INTERVAL):
                line = f"relax: {description}{self.detail} ({time.perf_counter() - start:.0f} s)"
                # The cursor goes back, so that any other message writes over the line.
                sys.stderr.write(f"\x1b[K{line}\r" if is_terminal else f"{line}\n")
                sys.stderr.flush()
                is_shown = True
            if is_terminal and is_shown:
                print("\x1b[K", end="", file=sys.stderr, flush=True)
