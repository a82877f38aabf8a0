"""Graphs as text and as Graphviz source."""

from collections.abc import Mapping, Sequence
from typing import Any

from arraygrad._graph.graph import LITERAL, Graph, Node

_MAX_PARAMETER = 60


def _type_of(node: Node) -> str:
    return f"{node.dtype}[{', '.join(map(str, node.shape))}]"


def _slice_text(part: slice) -> str:
    stop = "" if part.stop is None else part.stop
    return f"{part.start}:{stop}" + ("" if part.step == 1 else f":{part.step}")


def _parameter_text(value: Any) -> str:
    if isinstance(value, slice):
        return _slice_text(value)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_parameter_text, value))})"
    text = " ".join(str(getattr(value, "__name__", value)).split())
    return text if len(text) <= _MAX_PARAMETER else text[: _MAX_PARAMETER - 3] + "..."


def _parameters(node: Node) -> list[str]:
    if node.name == LITERAL and node.size > 4:
        return []
    shown = {k: v for k, v in node.params.items() if k not in ("shape", "dtype", "device")}
    return [f"{name}={_parameter_text(value)}" for name, value in shown.items()]


def graph_text(graph: Graph) -> str:
    names = {node: f"v{number}" for number, node in enumerate(graph)}
    lines = [f"inputs {', '.join(f'{names[n]}: {_type_of(n)}' for n in graph.inputs)}"]
    for node in graph.nodes:
        operands = [names[o] if type(o) is Node else repr(o) for o in node.operands]
        call = f"{node.name}({', '.join([*operands, *_parameters(node)])})"
        lines.append(f"{names[node]}: {_type_of(node)} = {call}")
    lines.append(f"return {', '.join(names[node] for node in graph.outputs)}")
    return "\n".join(f"  {line}" for line in lines)


def _quoted(*lines: str) -> str:
    """A DOT string in which nothing of the users' text is markup."""
    escaped = (" ".join(line.split()).replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return '"' + "\\n".join(line.replace("&", "&amp;") for line in escaped) + '"'


def graph_dot(graph: Graph, title: str, kernels: Mapping[str, Sequence[Node]]) -> str:
    """A box goes around each kernel. A node that several recompute is drawn in the first."""
    names = {node: f"v{number}" for number, node in enumerate(graph)}
    home = {node: name for name, nodes in kernels.items() for node in nodes}
    members: dict[str | None, list[str]] = {None: [], **{name: [] for name in kernels}}
    for node in graph:
        scalars = [repr(o) for o in node.operands if type(o) is not Node]
        label = _quoted(" ".join([node.name, *scalars, *_parameters(node)]), _type_of(node))
        members[home.get(node)].append(f"{names[node]} [label={label}];")
    lines = [f"label={_quoted(title)};", "labelloc=t;", 'node [shape=box, fontname="monospace"];']
    lines += members.pop(None)
    for number, (name, statements) in enumerate(members.items()):
        lines += [f"subgraph cluster_{number} {{", f"  label={_quoted(str(name))};"]
        lines += [
            '  style="rounded,filled"; fillcolor="#eef3fb";',
            *(f"  {s}" for s in statements),
            "}",
        ]
    lines += [
        f"{names[source]} -> {names[node]};" for node in graph.nodes for source in node.sources
    ]
    for number, node in enumerate(graph.outputs):
        lines += [
            f'out{number} [label="result {number}", shape=oval];',
            f"{names[node]} -> out{number};",
        ]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
