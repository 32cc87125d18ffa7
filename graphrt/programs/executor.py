"""Running Programs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphrt.backends.places import PlaceLike, as_place, copied
from graphrt.programs import feeds, training
from graphrt.programs.program import Program, default_main_program
from graphrt.programs.structures import assembled
from graphrt.tensor import Tensor, wrap


class Executor:
    """Runs Programs on a device. Any number of threads may share one.

    Args:
        place: by default, what `set_device` chose. Feeds and constants are copied there.
        optimize: with False, each op runs as it does eagerly, with nothing fused or rewritten.
    """

    def __init__(self, place: PlaceLike = None, *, optimize: bool = True) -> None:
        self._optimize = optimize
        self.place = as_place("Executor", place)
        self._device = self.place.device

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[Any, Any] | None = None,
        fetch_list: Any = None,
        return_numpy: bool = True,
    ) -> list[Any]:
        """Compute the tensors in `fetch_list`, make the Program's updates, and do nothing else.

        Args:
            program: `default_main_program()` by default.
            feed: for each needed placeholder or its name, an array of the declared dtype and shape,
                or a list or scalar that converts without truncation.
            return_numpy: give dense results as arrays, not tensors. All belong to the caller.

        >>> with gr.static.program_guard(gr.static.Program()):
        ...     x = gr.static.data("x", [None], "int64")
        ...     gr.static.Executor().run(feed={"x": [3, 1, 2]}, fetch_list=[gr.sort(x)])
        [array([1, 2, 3])]
        """
        program = default_main_program() if program is None else program
        if not isinstance(program, Program):
            got = type(program).__name__
            raise TypeError(f"Executor.run: program must be a Program; got {got}")
        if type(feed) is not dict or not feed.keys() <= program._block.feeds.keys():
            feed = feeds.by_name(program._block, {} if feed is None else feed)
        if return_numpy and type(fetch_list) is list and not program._updates:
            # Dense tensors that were fetched before need none of the steps below.
            values: tuple[Any, ...] = tuple([getattr(item, "_data", None) for item in fetch_list])
            try:
                plan, reader = program._plans[values, self._optimize, self._device]
            except (KeyError, TypeError):
                pass
            else:
                arrays = plan.run(reader.read(feed))
                return arrays if self._device == "cpu" else list(map(np.asarray, arrays))
        fetches = [] if fetch_list is None else program._fetches("Executor.run", fetch_list)
        run = self._train if program._updates else self._compute
        fetched: list[Any] = run(program, feed, fetches)
        return [np.asarray(x._data) if return_numpy and type(x) is Tensor else x for x in fetched]

    def _compute(
        self, program: Program, feed: Mapping[str, Any], fetches: list[Tensor]
    ) -> list[Tensor]:
        plan, reader = program._plan(fetches, self._optimize, self._device)
        parts = [x if type(x) is tuple else wrap(x) for x in plan.run(reader.read(feed))]
        return list(assembled(fetches, parts))

    def _train(
        self, program: Program, feed: Mapping[str, Any], fetches: list[Tensor]
    ) -> list[Tensor]:
        """Nothing is written until all is computed. An updated tensor is fetched afterwards."""
        updates = program._updates
        wanted = [x for x in fetches if x not in updates]
        with program._running:
            results = self._compute(program, feed, wanted + training.parts(updates))
            training.commit(updates, results[len(wanted) :])
            found = iter(results)
            return [wrap(copied(x._data)) if x in updates else next(found) for x in fetches]
