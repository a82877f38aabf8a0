"""The text of tracked numbers. Reading a number back from it would lose the derivative."""

import re

from arraygrad._core.value import Value, layers, running_levels
from arraygrad._errors import GradientLostError, user_line

_FLOAT = re.compile(r"\d+\.\d*(?:e[-+]?\d+)?")
#: A constant may well be written as a shorter one was, so those count only in the very same text.
_TELLING_LENGTH = 7


def noted(text: str, value: Value) -> str:
    """`text`, which shows `value`."""
    for layer in layers(value):
        if layer.level.differentiates and layer.level in running_levels():
            layer.level.texts[id(text)] = text
            layer.level.texts.update((number, number) for number in _FLOAT.findall(text.lower()))
    return text


def refuse_reading(text: object, *, is_source: bool = False) -> None:
    """Raise if `text`, which is about to become numbers or to run, shows a tracked one."""
    for level in running_levels() if isinstance(text, str) else ():
        found = _FLOAT.findall(str(text).lower()) if level.texts else ()
        telling = (number for number in found if is_source or len(number) >= _TELLING_LENGTH)
        if id(text) in level.texts or any(number in level.texts for number in telling):
            level.failure = level.failure or GradientLostError(
                f"reading a number from the text of a tracked value would lose its gradient, at "
                f"{':'.join(map(str, user_line()))}. Use the value itself, or ag.stop_gradient(x)."
            )
            raise level.failure
