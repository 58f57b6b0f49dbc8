"""Counts the requests in flight, for the limit on them and for whoever must wait them out."""

import asyncio
from typing import Any


class Traffic:
    """The requests that began under one configuration. Entered once for each."""

    __slots__ = ("count",)

    def __init__(self) -> None:
        self.count = 0

    def __enter__(self) -> None:
        self.count += 1

    def __exit__(self, *_: object) -> None:
        self.count -= 1

    def include(self, task: asyncio.Task[Any]) -> None:
        self.__enter__()
        task.add_done_callback(self.__exit__)
