"""Keeps released names working beside their successors."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

Target = TypeVar("Target", bound=Callable[..., Any])


def renamed(**successors: str) -> Callable[[Target], Target]:
    """Lets a function's arguments, or a named tuple's fields, also go by their former names."""

    def translate(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **{successors.get(k, k): v for k, v in kwargs.items()})

        return call

    def decorate(target: Any) -> Any:
        if not isinstance(target, type):
            return translate(target)
        for former, current in successors.items():
            setattr(target, former, property(operator.attrgetter(current)))
        for method in {"__new__", "_replace"} & vars(target).keys():
            setattr(target, method, translate(getattr(target, method)))
        return target

    return decorate
