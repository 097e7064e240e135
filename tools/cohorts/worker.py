"""A spawned process that loads a job once, and can be killed when a slide hangs or crashes it."""

import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Generic, TypeVar, cast

from loky.backend import get_context

from tools.cohorts.inputs import SlideInput
from tools.errors import PathfinderError, SlideError

T = TypeVar("T")

Report = Callable[[str], None]
"""Says what a job is doing now. Each call also shows that it has not hung."""

Job = Callable[[SlideInput, Report], T]


class Worker(Generic[T]):
    def __init__(self, start: Callable[[], Job[T]]) -> None:
        # Unlike multiprocessing's spawn, loky's does not run the user's script again.
        context = get_context("loky")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(start, far_end), daemon=True)
        self._process.start()
        far_end.close()
        self.is_alive = True

    def wait_until_ready(self) -> None:
        """With no timeout, since the first start may download a model."""
        try:
            self._answer(None, lambda _: None)
        except SlideError as error:
            raise PathfinderError(f"The models could not be loaded. {error}") from None

    def run(self, slide: SlideInput, timeout_s: float, on_report: Report) -> T:
        self._pipe.send(slide)
        return cast(T, self._answer(timeout_s, on_report))

    def stop(self) -> None:
        self.is_alive = False
        self._process.terminate()  # nothing in the worker handles it, so hung native code dies too
        self._process.join()
        self._pipe.close()

    def _answer(self, timeout_s: float | None, on_report: Report) -> object:
        while self._pipe.poll(timeout_s):
            try:
                kind, value = self._pipe.recv()
            except (EOFError, ConnectionError):
                self.stop()
                raise SlideError(
                    f"The worker crashed (exit code {self._process.exitcode}); check the file "
                    "and the free memory."
                ) from None
            if kind == "error":
                raise value
            if kind == "done":
                return value
            on_report(value)
        self.stop()
        raise SlideError(f"No progress for {timeout_s:g} s; check the file, or raise --timeout.")


def _serve(start: Callable[[], Job[T]], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    try:
        job = start()
    except PathfinderError as error:
        pipe.send(("error", error))
        return
    try:
        pipe.send(("done", None))
        while True:
            pipe.send(_attempt(job, pipe.recv(), lambda text: pipe.send(("report", text))))
    except (EOFError, ConnectionError):  # the parent is gone
        return


def _attempt(job: Job[T], slide: SlideInput, report: Report) -> tuple[str, object]:
    try:
        return "done", job(slide, report)
    except PathfinderError as error:
        return "error", error
    except OSError as error:
        return "error", SlideError(f"{error}; check the permissions and the free space.")
    except Exception as error:  # noqa: BLE001 - one slide never stops the others
        return "error", SlideError(f"Unexpected {type(error).__name__}: {error}")
