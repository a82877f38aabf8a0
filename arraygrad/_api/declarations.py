"""Reading the one place where a function is listed: the class at the end of its module.

The namespaces inherit from those classes, which is the only way for mypy and editors to see what
an instance such as ``xp`` offers. The public modules and NumPy's dispatch are derived from them.
For mypy a public module has star imports instead, which ``no-implicit-reexport`` keeps to what each
file defines.
"""

from typing import Any


def declared(functions: type) -> dict[str, Any]:
    """The public members of such a class and of its bases, except methods, by name."""
    return {
        name: getattr(owner, name)
        for owner in reversed(functions.__mro__)
        for name, member in vars(owner).items()
        if not name.startswith("_") and isinstance(member, staticmethod | type)
    }
