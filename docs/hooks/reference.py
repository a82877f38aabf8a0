"""A MkDocs hook that writes the API reference from docstrings, under the names that users type.

It looks at live objects, because ``xp`` is an instance and its functions live in private modules.
"""

import inspect
import re

import numpy as np

import arraygrad as ag

xp = ag.namespace(np)

#: For each page, its title and the objects that it lists, by the name that leads to them.
PAGES = {
    "ag": ("arraygrad", {"ag": ag}),
    "array": ("ag.Array", {"Array": ag.Array}),
    "xp": ("xp", {"xp": xp}),
    "linalg": ("xp.linalg", {"xp.linalg": xp.linalg}),
    "fft": ("xp.fft", {"xp.fft": xp.fft}),
    "special": ("xp.special", {"xp.special": xp.special}),
    "random": ("xp.random", {"xp.random": xp.random, "Generator": xp.random.default_rng(0)}),
}
_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.MULTILINE)


class _Shown(str):
    __repr__ = str.__str__


def _default(value):
    if inspect.isclass(value) and issubclass(value, np.generic):
        return _Shown(f"xp.{value.__name__}")
    return _Shown("...") if repr(value).startswith("<") else value


def _signature(function):
    """Without annotations, which name private aliases."""
    parameters = [
        p.replace(
            annotation=p.empty, default=p.empty if p.default is p.empty else _default(p.default)
        )
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return str(inspect.Signature(parameters))


def _prose(member):
    text = inspect.getdoc(member) or ""
    if isinstance(member, property) and not text:
        return "As for a NumPy array."
    if getattr(member, "__module__", "").startswith("numpy"):
        return f"NumPy's own `{member.__name__}`."
    return _EXAMPLE.sub(r"```python\n\g<0>\n```", _SECTION.sub(r"**\1**\n", text))


def _entry(name, member):
    call = f"```python\n{name}{_signature(member)}\n```\n\n" if _is_function(member) else ""
    return f"## `{name}`\n\n{call}{_prose(member)}\n"


def _is_function(member):
    return callable(member) and not inspect.isclass(member)


def _members(owner):
    return {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}


def _section(prefix, owner):
    others, entries = [], []
    for name, member in _members(owner).items():
        is_dtype = inspect.isclass(member) and issubclass(member, np.generic)
        if isinstance(member, property) or (callable(member) and not is_dtype):
            entries.append(_entry(f"{prefix}.{name}", member))
        elif owner is not ag:
            others.append(f"`{prefix}.{name}`")
    listed = [f"Constants, dtypes and namespaces: {', '.join(others)}.\n"] if others else []
    return "\n".join([*listed, *entries])


def pages():
    """The Markdown of each page, by its path."""
    return {
        f"reference/{page}.md": "\n".join(
            [f"# {title}\n", *(_section(prefix, owner) for prefix, owner in owners.items())]
        )
        for page, (title, owners) in PAGES.items()
    }


def on_files(files, config):
    from mkdocs.structure.files import File

    for path, text in pages().items():
        files.append(File.generated(config, path, content=text))
    return files
