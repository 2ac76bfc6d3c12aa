"""Random small policies, each written both in our Datalog and in clingo's language."""

import random
from typing import NamedTuple

from tests.policy.helpers import facts, node, server

HOSTS = ["r1-a", "r1-b", "r2-a"]
CONSTANTS = {
    "host": HOSTS,
    "rack": ["r1", "r2"],
    "project": ["red", "blue"],
    "server": ["s0", "s1"],
}
#: Our atom, clingo's, and the sorts of their columns. A ``load`` depends on placement.
BASE = [
    (
        "nova:servers(id={}, host_id={}, tenant_id={})",
        "servers({},{},{})",
        ("server", "host", "project"),
    ),
    ('holistic:domains({}, "rack", {})', "rack({},{})", ("host", "rack")),
    ('holistic:host_usage({}, "memory", {})', "used({},{})", ("host", "load")),
    (
        'holistic:allocations({}, {}, "MEMORY_MB", {})',
        "held({},{},{})",
        ("server", "host", "size"),
    ),
    ("holistic:projects({})", "project({})", ("project",)),
    ("holistic:hosts({})", "host({})", ("host",)),
]
PREFIXED = {"<": "lt", "<=": "lteq", ">": "gt", ">=": "gteq", "=": "equal"}


class Shape(NamedTuple):
    ours: str
    theirs: str
    sorts: tuple[str, ...]


class Body:
    def __init__(self, generator, known=None):
        self.generator, self.random = generator, generator.random
        self.known = dict(known or {})
        self.ours, self.theirs, self.own = [], [], []

    def variable(self, sort):
        self.generator.serial += 1
        name = f"V{self.generator.serial}"
        self.known[name] = sort
        self.own.append(name)
        return name

    def of(self, *sorts):
        return [name for name, sort in self.known.items() if sort in sorts]

    def term(self, sort, negated):
        roll, like = self.random.random(), self.of(sort)
        if sort in ("load", "size"):
            like = self.of("load", "size") if roll < 0.2 else []
        if like and roll < 0.7:
            return self.random.choice(like)
        if roll > 0.9:
            if sort in CONSTANTS:
                return f'"{self.random.choice(CONSTANTS[sort])}"'
            return str(self.random.randint(0, 3))
        return "_" if negated else self.variable(sort)

    def say(self, ours, theirs=None):
        self.ours.append(ours)
        self.theirs.append(theirs or ours)

    def atom(self, negated=False):
        shapes = self.generator.shapes
        shape = self.random.choice(shapes + 2 * shapes[len(BASE) :] + shapes[:1])
        terms = [self.term(sort, negated) for sort in shape.sorts]
        sign = "not " * negated
        self.say(sign + shape.ours.format(*terms), sign + shape.theirs.format(*terms))

    def number(self):
        if not (numbers := self.of("load", "size")):
            return str(self.random.randint(0, 3))
        a, b = self.random.choices(numbers, k=2)
        k = self.random.randint(1, 3)
        return self.random.choice(
            [a, a, f"{a} + {b}", f"{k} * {a}", f"{a} - {k} * {b}"]
        )

    def comparison(self):
        name = self.random.choice(self.of("server", "host", "project") or [None])
        if name and self.random.random() < 0.3:
            other = self.random.choice(self.of(self.known[name]))
            self.say(f"{name} {self.random.choice(['<', '!=', '='])} {other}")
            return
        relation = self.random.choice([*PREFIXED, "!="])
        left = self.number()
        right = self.random.choice([self.number(), *map(str, range(5))])
        sign = "not " * (self.random.random() < 0.2)
        infix = f"{sign}{left} {relation} {right}"
        if relation in PREFIXED and " " not in left + right:
            self.say(f"{sign}{PREFIXED[relation]}({left}, {right})", infix)
        else:
            self.say(infix)

    def arithmetic(self):
        a, b = (self.random.choice([*self.of("load", "size"), "2"]) for _ in "ab")
        result = self.variable("load")
        self.say(
            *self.random.choice(
                [
                    (f"plus({a}, {b}, {result})", f"{result} = {a} + {b}"),
                    (f"max({a}, {b}, {result})", f"{result} = ({a}+{b}+|{a}-{b}|)/2"),
                    (
                        f"div({a}, 2, H{result}), int(H{result}, {result})",
                        f"{result} = {a} / 2",
                    ),
                ]
            )
        )

    def aggregate(self):
        inner = Body(self.generator, self.known)
        inner.fill(aggregates=False)
        function = self.random.choice(["count", "count", "sum", "min", "max"])
        if function == "count":
            choices = list(inner.known) or ["1"]
            term = tuples = ",".join(
                self.random.choices(choices, k=self.random.randint(1, 2))
            )
        else:
            term = inner.number()
            tuples = ",".join([term, *inner.own])
        result = self.variable("load")
        theirs = f"{result} = #{function} {{ {tuples} : {', '.join(inner.theirs)} }}"
        self.say(
            f"{result} = {function} {{ {term} : {', '.join(inner.ours)} }}",
            f"{theirs}, {result} != #sup, {result} != #inf",
        )

    def fill(self, aggregates=True):
        self.atom()
        steps = [self.atom, self.comparison, self.arithmetic, lambda: self.atom(True)]
        steps += [self.aggregate] * 2 * aggregates
        for _ in range(self.random.randint(0, 2 + aggregates)):
            self.random.choice(steps)()


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.serial = 0
        self.shapes = [Shape(*each) for each in BASE]
        self.ours, self.theirs = [], []
        for nth in range(self.random.randint(0, 2)):
            self.table(f"t{nth}")
        self.table("error")
        self.table("warning", f"[{self.random.randint(1, 3)}]")

    def table(self, name, weight=""):
        sorts = None
        for _ in range(self.random.randint(1, 2)):
            body = Body(self)
            body.fill()
            if sorts is None:
                count = min(len(body.known), self.random.randint(1, 2))
                head = self.random.sample(list(body.known), count)
                sorts = tuple(body.known[each] for each in head)
            elif all(map(body.of, sorts)):
                head = [self.random.choice(body.of(sort)) for sort in sorts]
            else:
                continue
            self.random.shuffle(body.ours)
            columns = f"({', '.join(head)})" if head else ""
            self.ours.append(f"{name}{weight}{columns} :- {', '.join(body.ours)}")
            self.theirs.append(f"{name}{columns} :- {', '.join(body.theirs)}.")
        atom = f"{name}({', '.join('{}' for _ in sorts)})" if sorts else name
        if name.startswith("t"):
            self.shapes.append(Shape(atom, atom, sorts))

    def cloud(self):
        servers = [
            server(
                f"s{nth}",
                self.random.choice(HOSTS),
                memory=self.random.randint(1, 3),
                used=self.random.choice([None, 0, 1, 2]),
                project=self.random.choice(CONSTANTS["project"]),
            )
            for nth in range(self.random.randint(1, 4))
        ]
        return facts([node(name) for name in HOSTS], servers)
