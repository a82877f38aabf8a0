import re

import arraygrad as ag


def library_calls(f, *args):
    """The names of what compiled `f` leaves to NumPy, in order."""
    return re.findall(r"^  call (\S+)$", str(ag.explain(f, *args)), re.MULTILINE)


def for_each_thread_count(call):
    """The distinct outcomes of `call`, which returns arrays, as bytes."""
    outcomes = set()
    try:
        for count in 1, 2, 3, 8, 2:
            ag.set_num_threads(count)
            outcomes.add(b"".join(result.tobytes() for result in call()))
    finally:
        ag.set_num_threads(None)
    return outcomes
