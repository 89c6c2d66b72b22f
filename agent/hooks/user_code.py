"""A runner for users' code, sync or async, that never blocks the gateway's event loop.

A plain function gets a thread of its own. A coroutine runs on the program's loop while that is
waiting for us, since its clients and pools belong there, and otherwise on a spare loop.
"""

import asyncio
import contextlib
import inspect
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent import futures
from typing import Any, TypeVar

from profiles.base.errors import HermesError

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop


def spawn_loop(owner: object) -> Loop:
    """A loop in a thread, which lasts as long as `owner` and does not keep the process alive."""
    loop = asyncio.new_event_loop()

    def run_loop() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):
            loop.run_forever()

    threading.Thread(target=run_loop, name="hermes", daemon=True).start()
    weakref.finalize(owner, loop.call_soon_threadsafe, loop.stop).atexit = False
    return loop


class UserCodeRunner:
    """The threads and event loops on which plugins' and programs' functions run."""

    def __init__(self) -> None:
        self._lent: list[Loop] = []
        self._spare: list[Loop] = []
        self._blocked: list[Loop | None] = []
        self._in_turn: set[object] = set()  # threads and tasks

    async def call(self, work: Callable[[], Any], *, in_turn: bool = True) -> Any:
        """What `work` returns, awaited if need be. Cancelling abandons a thread."""
        if not inspect.iscoroutinefunction(work):
            result = await self._in_thread(work, in_turn)
            if not inspect.isawaitable(result):
                return result
            return await self._on_loop(lambda: result, in_turn)
        return await self._on_loop(work, in_turn)

    @property
    def inside_a_turn(self) -> bool:
        """Whether the code that asks is a tool, hook, command or model that a turn waits for."""
        task = asyncio.current_task() if running_loop() else None
        return threading.current_thread() in self._in_turn or task in self._in_turn

    def block(self, loop: Loop, work: Coroutine[Any, Any, T]) -> T:
        """Run our own coroutine on our own loop, for a caller who cannot await."""
        with _listed(self._blocked, running_loop()):
            done, cancel = _submit(loop, work)
            try:
                return done.result()
            except KeyboardInterrupt:
                cancel()
                futures.wait([done])
                raise

    async def wait(self, loop: Loop, work: Coroutine[Any, Any, T]) -> T:
        """Like `block`, for a caller who can await."""
        with self.lend_loop():
            done, cancel = _submit(loop, work)
            awaitable = asyncio.wrap_future(done)
            try:
                return await asyncio.shield(awaitable)
            except asyncio.CancelledError:
                cancel()
                await asyncio.gather(awaitable, return_exceptions=True)
                raise

    def lend_loop(self) -> contextlib.AbstractContextManager[None]:
        """Let users' coroutines run on the current loop."""
        return _listed(self._lent, asyncio.get_running_loop())

    async def _in_thread(self, work: Callable[[], Any], in_turn: bool) -> Any:
        # Not in a pool, which a few calls that hang would use up.
        done: futures.Future[Any] = futures.Future()
        done.set_running_or_notify_cancel()

        def run() -> None:
            try:
                with self._running(threading.current_thread(), in_turn):
                    done.set_result(work())
            except BaseException as error:  # noqa: BLE001 - handed to whoever waits
                done.set_exception(_as_exception(error))

        threading.Thread(target=run, name="hermes-call", daemon=True).start()
        return await asyncio.wrap_future(done)

    async def _on_loop(self, work: Callable[[], Awaitable[Any]], in_turn: bool) -> Any:
        async def run() -> Any:
            try:
                with self._running(asyncio.current_task(), in_turn):
                    return await work()
            except SystemExit as error:
                raise _as_exception(error) from error

        done, cancel = _submit(self._free_loop(), run())
        awaitable = asyncio.wrap_future(done)
        try:
            return await awaitable
        except asyncio.CancelledError:
            with contextlib.suppress(RuntimeError):  # its loop has closed
                cancel()
            raise

    def _free_loop(self) -> Loop:
        for loop in (*reversed(self._lent[:]), *self._spare):
            if loop not in self._blocked and not loop.is_closed():
                return loop
        self._spare.append(spawn_loop(self))
        return self._spare[-1]

    @contextlib.contextmanager
    def _running(self, where: object, in_turn: bool) -> Iterator[None]:
        if in_turn:
            self._in_turn.add(where)
        try:
            yield
        finally:
            self._in_turn.discard(where)


def _submit(
    loop: Loop, work: Coroutine[Any, Any, T]
) -> tuple[futures.Future[T], Callable[[], object]]:
    """A future that ends only once the work has cleaned up, and a way to cancel that work."""
    done: futures.Future[T] = futures.Future()
    done.set_running_or_notify_cancel()
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(finish)

    def finish(task: asyncio.Task[T]) -> None:
        if task.cancelled():
            done.set_exception(HermesError("The call was cancelled."))
        elif error := task.exception():
            done.set_exception(error)
        else:
            done.set_result(task.result())

    loop.call_soon_threadsafe(start)
    return done, lambda: loop.call_soon_threadsafe(lambda: tasks[0].cancel())


def _as_exception(error: BaseException) -> Exception:
    """Wrap the exceptions that would end the loop, or that a future cannot hold."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError(f"it raised {error!r}")
    wrapped.__cause__ = error
    return wrapped


def running_loop() -> Loop | None:
    with contextlib.suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


@contextlib.contextmanager
def _listed(items: list[T], item: T) -> Iterator[None]:
    items.append(item)
    try:
        yield
    finally:
        items.remove(item)
