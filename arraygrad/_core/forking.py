"""The lock for one-time work that the child of a fork must not inherit half done."""

import os
import threading

#: A fork waits for it. There is only one, so that no order of taking them can go wrong.
no_fork = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release
    )
