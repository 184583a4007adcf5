"""A Python client of the relay, which answers a line of JSON to each command.

A command is a name, a space and an argument in JSON. The first is `connect`.
"""

import json
import os
import sys
from typing import Any

from ldclient import Context, datasystem
from ldclient.client import LDClient
from ldclient.config import Config, HTTPConfig
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

START_SECONDS = 60
RECONNECT_SECONDS = 0.005
KEY = os.environ["SDK_KEY"]


class Sdk:
    def __init__(self, mode: str, url: str, events: bool) -> None:
        fdv2 = {"fdv2-stream": datasystem.default, "fdv2-poll": datasystem.polling}
        config = Config(
            KEY,
            base_uri=url,
            stream_uri=url,
            events_uri=url,
            send_events=events,
            http=HTTPConfig(ca_certs=os.environ.get("CA_FILE")),
            stream=mode.endswith("stream"),
            initial_reconnect_delay=RECONNECT_SECONDS,
            datasystem_config=fdv2[mode]().build() if mode in fdv2 else None,
        )
        self.client = LDClient(config, start_wait=START_SECONDS)
        self.user = Context.builder("u-17").set("plan", "pro").build()
        self.changed: list[str] = []
        self.client.flag_tracker.add_listener(lambda it: self.changed.append(it.key))

    def is_initialized(self) -> bool:
        return self.client.is_initialized()

    def number(self, key: str) -> object:
        return self.client.variation(key, self.user, -1)

    def values(self, reads: dict[str, Any]) -> object:
        contexts = [Context.from_dict(it) for it in reads["contexts"]]
        return [
            [self.client.variation(key, it, reads["default"]) for it in contexts]
            for key in reads["keys"]
        ]

    def changes(self, _: None) -> object:
        return self.changed

    def track(self, name: str) -> None:
        self.client.track(name, self.user)
        self.client.flush()  # type: ignore[no-untyped-call]

    def close(self, _: None) -> None:
        self.client.close()  # type: ignore[no-untyped-call]


class Ofrep:
    def __init__(self, url: str) -> None:
        headers = {"Authorization": f"Bearer {KEY}"}
        api.set_provider_and_wait(
            OFREPProvider(url, headers_factory=lambda: headers, timeout=START_SECONDS)
        )
        self.client = api.get_client()
        self.user = EvaluationContext("u-17", {"plan": "pro"})

    def is_initialized(self) -> bool:
        return self.client.get_provider_status().name == "READY"

    def number(self, key: str) -> object:
        return self.client.get_integer_value(key, -1, self.user)


def connect(mode: str, url: str, events: bool) -> Sdk | Ofrep:
    return Ofrep(url) if mode == "ofrep" else Sdk(mode, url, events)


def main() -> None:
    subject = None
    for line in sys.stdin:
        name, argument = line.split(" ", 1)
        if name == "connect":
            subject = connect(**json.loads(argument))
            answer = subject.is_initialized()
        else:
            answer = getattr(subject, name)(json.loads(argument))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
