"""Remembers what has been worked out about a model, so that running it again costs less."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from tosa_mx.ir import Function, Model

_Answer = TypeVar("_Answer")

_ANSWERS: WeakKeyDictionary[Model | Function, dict[Hashable, Any]] = WeakKeyDictionary()


def remembered(question: Callable[..., _Answer], subject: Model | Function, *arguments: Hashable) -> _Answer:
    """Return `question(subject, *arguments)`, which is computed only once, since the IR is immutable.

    An exception is not remembered. Answers are freed with their subject, so they and the arguments may refer
    to its parts, but not to the subject itself.
    """
    answers, key = _ANSWERS.setdefault(subject, {}), (question, *arguments)
    if key not in answers:
        answers[key] = question(subject, *arguments)
    answer: _Answer = answers[key]
    return answer
