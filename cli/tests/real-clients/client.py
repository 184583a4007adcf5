"""A Python client of the relay, which answers a line of JSON to each command.

Usage: SDK_KEY=... client.py MODE URL
"""

import json
import os
import sys
from typing import Protocol

from ldclient import Context, datasystem
from ldclient.client import LDClient
from ldclient.config import Config
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

START_SECONDS = 60


class Subject(Protocol):
    def is_initialised(self) -> bool: ...
    def number(self, key: str) -> object: ...
    def track(self, name: str) -> None: ...


class Sdk:
    def __init__(self, mode: str, url: str, key: str) -> None:
        fdv2 = {"fdv2-stream": datasystem.default, "fdv2-poll": datasystem.polling}
        config = Config(
            key,
            base_uri=url,
            stream_uri=url,
            events_uri=url,
            stream=mode.endswith("stream"),
            initial_reconnect_delay=0.1,
            datasystem_config=fdv2[mode]().build() if mode in fdv2 else None,
        )
        self.client = LDClient(config, start_wait=START_SECONDS)
        self.user = Context.builder("u-17").set("plan", "pro").build()

    def is_initialised(self) -> bool:
        return self.client.is_initialized()

    def number(self, key: str) -> object:
        return self.client.variation(key, self.user, -1)

    def track(self, name: str) -> None:
        self.client.track(name, self.user)
        self.client.flush()  # type: ignore[no-untyped-call]


class Ofrep:
    def __init__(self, url: str, key: str) -> None:
        headers = {"Authorization": f"Bearer {key}"}
        api.set_provider_and_wait(
            OFREPProvider(url, headers_factory=lambda: headers, timeout=START_SECONDS)
        )
        self.client = api.get_client()
        self.user = EvaluationContext("u-17", {"plan": "pro"})

    def is_initialised(self) -> bool:
        return self.client.get_provider_status().name == "READY"

    def number(self, key: str) -> object:
        return self.client.get_integer_value(key, -1, self.user)

    def track(self, name: str) -> None:
        raise NotImplementedError(f"OFREP cannot track {name}")


def answer(subject: Subject, command: str) -> object:
    match command.split():
        case ["initialised"]:
            return subject.is_initialised()
        case ["number", key]:
            return subject.number(key)
        case ["track", name]:
            subject.track(name)
            return None
        case _:
            raise ValueError(f"unknown command: {command}")


def main() -> None:
    mode, url = sys.argv[1:]
    key = os.environ["SDK_KEY"]
    subject: Subject = Ofrep(url, key) if mode == "ofrep" else Sdk(mode, url, key)
    for command in sys.stdin:
        print(json.dumps(answer(subject, command)), flush=True)


if __name__ == "__main__":
    main()
