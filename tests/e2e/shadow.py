"""Switching a scheduler's mode, and reading what its shadow has found."""

import os
import re
import signal
from collections import Counter
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families

import nova_holistic
from tests.servers import eventually

#: Log lines name source files, and the checkout may be in a folder of any name.
_CHECKOUT = str(Path(nova_holistic.__file__).parents[1])


def write_mode(conf, mode):
    conf.write_text(f"{conf.read_text()}\n[holistic]\nmode = {mode}\n")


def send_sighup(cloud, mode):
    """For the light sandbox. Returns once the options have been read."""
    reads = cloud.log.count("[holistic] options")
    write_mode(cloud.sandbox.nova_conf, mode)
    os.kill(cloud.sandbox._running_state().processes["nova"].pid, signal.SIGHUP)
    eventually(lambda: cloud.log.count("[holistic] options") > reads, "the reload")


def reports(log):
    """The lines that an operator's search finds among those of requests."""
    lines = log.replace(_CHECKOUT, "").splitlines()
    return [each for each in lines if "shadow" in each and re.search(r"\breq-", each)]


def samples(port):
    """The shadow's metrics, by the end of the name and the value of the label."""
    with requests.Session() as http:
        http.trust_env = False
        text = http.get(f"http://127.0.0.1:{port}/metrics").text
    return Counter(
        {
            (name.removeprefix("nova_holistic_shadow_"), *labels.values()): value
            for family in text_string_to_metric_families(text)
            for name, labels, value, *_ in family.samples
            if name.startswith("nova_holistic_shadow_")
        }
    )


class Findings:
    def __init__(self, port):
        self._port = port
        self._before = samples(port)

    @property
    def new(self):
        return samples(self._port) - self._before

    def of(self, requests):
        """Wait until so many have been judged or dropped. Returns what came of them."""

        def outcomes():
            found = {k[1]: n for k, n in self.new.items() if k[0].endswith("_total")}
            return sum(found.values()) >= requests and found

        return eventually(outcomes, "the shadow's findings")
