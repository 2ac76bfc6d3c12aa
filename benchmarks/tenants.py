"""What one tenant's flood costs another, and what many plans cost a worker."""

import contextlib
import json
import multiprocessing
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from threading import Event

import psutil

from benchmarks.bench import Figure, Goal
from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.full.control import FullSandbox
from nova_holistic.sandbox.shape import Shape

_SHAPE = Shape()
_HOSTS = len(_SHAPE.hosts)

#: The flood keeps this many open, and twice as many plans. It ignores Retry-After.
_EXPLANATIONS = 12
#: Quiet and flood take turns, so that noise falls on both.
_ROUNDS, _SECONDS = 3, 8
_GAP_SECONDS = 0.05
_MOST_TIMES = 3

_MOST_GROWTH_PERCENT = 10

Seconds = dict[str, list[float]]


def measure(progress: Callable[[str], object]) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        sandbox = FullSandbox(folder)
        stack.callback(sandbox.down)
        sandbox.up(_SHAPE, progress=progress)
        yield from flooding(sandbox)
        progress("Making 2,000 plans")
        yield from growth(sandbox, 500, 2000)


def flooding(sandbox: FullSandbox) -> Iterator[Figure]:
    demo, other, nova = (Client(sandbox.env(u)) for u in ("demo", "other", "service"))
    hints = {"group": other.create_group("anti-affinity")}
    server = other.wait(other.boot(3, hints=hints))[0]["id"]
    cheap = {
        "vendordata": partial(
            nova.holistic.post, "/v1/vendordata", json={"instance-id": server}
        ),
        "locality": partial(other.holistic.get, f"/v1/servers/{server}/locality"),
    }
    failure, others_failure = _failed(demo), _failed(other)
    # The first calls of each worker load what the later ones find ready.
    _probe(cheap, defaultdict(list))

    quiet: Seconds = defaultdict(list)
    flooded: Seconds = defaultdict(list)
    answers, own = Counter[int](), Counter[int]()
    for _ in range(_ROUNDS):
        _probe(cheap, quiet)
        quiet["boot"].append(_boot(other))
        with _flood(sandbox.env("demo"), failure, answers):
            _probe(cheap, flooded)
            flooded["boot"].append(_boot(other))
            own.update([_plan(other, 1), _explain(other, others_failure)])
    if set(answers) != {HTTPStatus.OK, HTTPStatus.TOO_MANY_REQUESTS}:
        raise RuntimeError(f"The flood's answers were {answers}")

    for name in (*cheap, "boot"):
        work = f"Another tenant's {name} in a flood, beside quiet"
        both = quiet[name], flooded[name]
        yield _compared(work, statistics.median, *both, has_goal=name in cheap)
        if name in cheap:
            # Calls are made one at a time, so a stall of seconds is only one sample.
            # The median and the percentile pass over it, but the mean does not.
            yield _compared("The same, mean", statistics.fmean, *both, has_goal=True)
            yield _compared("The same, 95th percentile", _p95, *both, has_goal=False)
    refused = own.total() - own[HTTPStatus.OK]
    work = f"Its own plans and explanations refused, of {own.total()}"
    yield Figure(work, _HOSTS, "calls", refused, goal=Goal("0", not refused))


def _compared(
    work: str,
    summary: Callable[[list[float]], float],
    quiet: list[float],
    flooded: list[float],
    has_goal: bool,
) -> Figure:
    baseline, ours = 1000 * summary(quiet), 1000 * summary(flooded)
    goal = Goal(f"at most {_MOST_TIMES}x", ours <= _MOST_TIMES * baseline)
    return Figure(work, _HOSTS, "ms", ours, baseline, goal if has_goal else None)


def _p95(seconds: list[float]) -> float:
    return statistics.quantiles(seconds, n=20)[-1]


def growth(sandbox: FullSandbox, first: int, last: int) -> Iterator[Figure]:
    """Measure one new worker that makes every plan. Other schedulers are killed."""
    sandbox.restart_schedulers({"scheduler.workers": "1"})
    kept, spare = map(psutil.Process, sandbox.scheduler_pids())
    for process in (spare, *spare.children()):
        process.kill()
    (worker,) = kept.children()
    users = [Client(sandbox.env(name)) for name in ("demo", "other", "admin")]

    def megabytes_after(plans: range) -> float:
        def share(nth: int) -> set[int]:
            return {_plan(users[nth], 1 + n % 2) for n in plans[nth :: len(users)]}

        with ThreadPoolExecutor(len(users)) as pool:
            answers = set[int]().union(*pool.map(share, range(len(users))))
        if answers != {HTTPStatus.OK}:
            raise RuntimeError(f"The plans' answers were {answers}")
        return float(worker.memory_info().rss / 1e6)

    before, after = megabytes_after(range(first)), megabytes_after(range(first, last))
    for plans, megabytes in ((first, before), (last, after)):
        work = f"A worker's memory after {plans:,} plans"
        yield Figure(work, _HOSTS, "MB", megabytes)
    percent = 100 * (after / before - 1)
    yield Figure.under(_MOST_GROWTH_PERCENT, "Its growth", _HOSTS, "%", percent)


def _plan(user: Client, scale: int) -> int:
    """The status of a plan for two linked roles, of ``5 * scale`` servers in all."""
    rules = {"host": "anti-affinity", "rack": "spread"}
    role = {"flavor": "small", "image": "blank", "rules": rules}
    servers = {"db": role | {"count": 3 * scale}, "web": role | {"count": 2 * scale}}
    links = [{"between": list(servers), "mbps": 100}]
    body = {"text": json.dumps({"servers": servers, "links": links})}
    reply = user.holistic.post("/v1/pattern-plans", json=body, raise_exc=False)
    is_refused = reply.status_code == HTTPStatus.TOO_MANY_REQUESTS
    if not (is_refused or reply.json().get("fits")):
        raise RuntimeError(f"A plan's answer was {reply.text}")
    return int(reply.status_code)


def _explain(user: Client, server: str) -> int:
    path = f"/v1/servers/{server}/explanation"
    return int(user.holistic.get(path, raise_exc=False).status_code)


def _failed(user: Client) -> str:
    """A server of a request that needed one rack more than there are."""
    group = user.create_group("anti-affinity")
    hints = {"group": group, "holistic:rack": "anti-affinity"}
    return str(user.wait(user.boot(_SHAPE.racks + 1, hints=hints))[0]["id"])


def _boot(user: Client) -> float:
    started = time.perf_counter()
    (server,) = user.wait(user.boot())
    if server["status"] != "ACTIVE":
        raise RuntimeError(f"A boot ended as {server['status']}")
    return time.perf_counter() - started


def _probe(calls: Mapping[str, Callable[[], object]], seconds: Seconds) -> None:
    end = time.monotonic() + _SECONDS
    while time.monotonic() < end:
        for name, call in calls.items():
            time.sleep(_GAP_SECONDS)
            started = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - started)


@contextlib.contextmanager
def _flood(
    env: Mapping[str, str], failure: str, answers: Counter[int]
) -> Iterator[None]:
    """From another process, so that its threads do not slow the timed client."""
    fork = multiprocessing.get_context("fork")
    with fork.Manager() as manager, ProcessPoolExecutor(1, fork) as pool:
        begun, done = manager.Event(), manager.Event()
        flood = pool.submit(_keep_open, dict(env), failure, begun, done)
        try:
            if not begun.wait(60):
                raise RuntimeError("The flood was never refused")
            yield
        finally:
            done.set()
            answers.update(flood.result())


def _keep_open(
    env: Mapping[str, str], failure: str, begun: Event, done: Event
) -> Counter[int]:
    user = Client(env)

    def repeat(call: Callable[[], int]) -> Counter[int]:
        answers = Counter[int]()
        while not done.is_set():
            answers[status := call()] += 1
            if status == HTTPStatus.TOO_MANY_REQUESTS and answers[status] == 1:
                begun.set()
        return answers

    plan, explain = partial(_plan, user, 3), partial(_explain, user, failure)
    calls = [plan, plan, explain] * _EXPLANATIONS
    with ThreadPoolExecutor(len(calls)) as pool:
        return sum(pool.map(repeat, calls), Counter[int]())
