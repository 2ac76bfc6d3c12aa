"""Hosts drawn as a tree of their domains."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from rich.text import Text
from rich.tree import Tree

from nova_holistic.model.hosts import Host
from nova_holistic.model.text import natural_key, plain

Leaves = Callable[[Sequence[Host]], Sequence[Text]]


def tree(
    title: str, hosts: Sequence[Host], levels: Sequence[str], leaves: Leaves
) -> Tree:
    """Draw the tree. Levels need not nest, so a domain may appear more than once."""
    root = Tree(Text(title, "bold"))
    _add_branches(
        root, sorted(hosts, key=lambda host: natural_key(host.name)), levels, leaves
    )
    return root


def _add_branches(
    branch: Tree, hosts: Sequence[Host], levels: Sequence[str], leaves: Leaves
) -> None:
    if not levels:
        for leaf in leaves(hosts):
            branch.add(leaf)
        return
    level, by_domain = levels[0], defaultdict(list)
    for host in hosts:
        by_domain[host.labels.get(level, "")].append(host)
    for domain in sorted(by_domain, key=lambda name: (not name, natural_key(name))):
        label = (
            Text(f"{level} {plain(domain)}", "bold")
            if domain
            else Text(f"no {level}", "bold red")
        )
        _add_branches(branch.add(label), by_domain[domain], levels[1:], leaves)
