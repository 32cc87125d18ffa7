"""Letting a profiler see each kernel call. Without one, no call passes through here."""

import threading
from collections.abc import Callable
from typing import Any

count = 0  # of the observers in all threads


class _Thread(threading.local):
    # It takes the op, its node or None, the launch and the arguments, and makes the call.
    observer: Callable[[Any, Any, Callable[..., Any], tuple[Any, ...]], Any] | None = None


thread = _Thread()


def of_op(op: Any, launch: Callable[..., Any], call: Any = None) -> Callable[..., Any]:
    def observed(*arguments: Any) -> Any:
        observer = thread.observer
        return observer(op, call, launch, arguments) if observer else launch(*arguments)

    return observed
