"""Checks the files in deploy/, and runs their commands through the real relay. See .ci/deploy.

Each absolute path moves into a temporary folder, and each address to loopback.
"""

import json
import re
import shlex
import subprocess
import time
import tomllib
from http.client import HTTPConnection
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

REPO = Path(__file__).parents[2]
PROGRAM = REPO / "target/debug/flagkeel"
MANIFESTS = sorted((REPO / "deploy/kubernetes").iterdir())
UNIT = REPO / "deploy/systemd/flagkeel-relay.service"
# After its drain_delay, the relay gives requests 3 seconds and events 5.
STOP_SECONDS = 8
OVERRIDE = "flagValues: {banner: overridden}"


def ask(address, path, key="", body=None):
    connection = HTTPConnection(address, timeout=10)
    connection.request("POST" if body else "GET", path, body, {"Authorization": key})
    with connection.getresponse() as answer:
        return answer.status, answer.read().decode()


def banner(address, key):
    context = '{"context": {"targetingKey": "u"}}'
    status, text = ask(address, "/ofrep/v1/evaluate/flags/banner", key, context)
    return json.loads(text)["value"] if status == 200 else status


def wait_until(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


class Host:
    """A folder that stands for the file system, and a mock flag service."""

    def __init__(self, root):
        self.root, self.processes = root, []
        flags = root / "flags.yaml"
        flags.write_text("flagValues: {banner: upstream}")
        mock = PROGRAM.with_name("sdk-test-harness")
        self.upstream = self.start([mock, "serve", "--port", "0", "--flags", flags])

    def start(self, command, **variables):
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables)
        self.processes.append(process)
        address = re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())
        assert address, f"{command} did not start"
        return address[0]

    def stop(self):
        """Stops the latest process."""
        self.processes[-1].terminate()
        assert self.processes[-1].wait(60) == 0

    def set_outage(self):
        connection = HTTPConnection(self.upstream, timeout=10)
        connection.request("PUT", "/control/faults/every", '{"status": 503}')
        assert connection.getresponse().status < 300

    def local(self, text):
        assert "://" not in text, "a URL would lead off this machine"
        text = text.replace("/usr/local/bin/flagkeel", str(PROGRAM))
        text = re.sub(r"/(etc|var)/", rf"{self.root}\g<0>", text)
        text = re.sub(r"\d+(\.\d+){3}:\d+", "127.0.0.1:0", text)
        url = f'base_url = "http://{self.upstream}"'
        text = re.sub(r"(?m)^\[environments\.\w+\]$", rf"\g<0>\n{url}", text)
        if "environments" in text:
            environments = tomllib.loads(text)["environments"].values()
            assert all("base_url" in it for it in environments), "the default URL is a real host"
        return text

    def command(self, words):
        return [self.local(word) for word in words]

    def folder(self, path):
        folder = self.root / path.lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def mount(self, path, files):
        """Writes or updates a volume as the kubelet does, by swapping one link."""
        folder, version = self.folder(path), f"..{time.monotonic_ns()}"
        (folder / version).mkdir()
        for name, text in files.items():
            (folder / version / name).write_text(self.local(text))
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(f"..data/{name}")
        (folder / "..data_tmp").symlink_to(version)
        (folder / "..data_tmp").rename(folder / "..data")


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    yield host
    for process in host.processes:
        process.kill()
        process.wait()


def drain_seconds(config):
    return int(tomllib.loads(config).get("drain_delay", "0s").removesuffix("s"))


def unit_values(name):
    return re.findall(rf"(?m)^{name}=(.*)", UNIT.read_text())


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/local/bin/flagkeel", str(PROGRAM)))
    # Without the option, a line that systemd ignores is only a warning.
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], check=True)
    assert unit_values("User") == ["flagkeel"]
    # The threshold is in tenths of the exposure, which runs from 0 to 10.
    security = ["security", "--offline=yes", "--threshold=20", "--no-pager"]
    subprocess.run(["systemd-analyze", *security, unit], check=True)


def test_the_unit_starts_reloads_and_restarts_in_an_outage(host):
    config = UNIT.with_name("relay.toml").read_text()
    assert drain_seconds(config) + STOP_SECONDS < int(*unit_values("TimeoutStopSec"))
    etc = host.folder("/etc/flagkeel")
    state = host.folder("/var/lib/" + unit_values("StateDirectory")[0])
    (etc / "relay.toml").write_text(host.local(config))
    (etc / "sdk-key").write_text("old")
    start = host.command(shlex.split(*unit_values("ExecStart")))
    relay = host.start(start)
    wait_until(lambda: banner(relay, "old") == "upstream")

    def reload():
        pid = str(host.processes[-1].pid)
        lines = (shlex.split(it.replace("$MAINPID", pid)) for it in unit_values("ExecReload"))
        return all(subprocess.call(host.command(line)) == 0 for line in lines)

    (etc / "sdk-key").write_text("")
    assert not reload()
    (etc / "sdk-key").write_text("new")
    assert reload()
    wait_until(lambda: banner(relay, "new") == "upstream")
    host.stop()
    assert any(state.iterdir())

    host.set_outage()
    relay = host.start(start)
    wait_until(lambda: banner(relay, "new") == "upstream")


def image_command():
    """The Dockerfile's ENTRYPOINT and CMD."""
    text = (REPO / "deploy/Dockerfile").read_text()
    return [json.loads(re.search(rf"(?m)^{it} (.*)", text)[1]) for it in ("ENTRYPOINT", "CMD")]


def test_the_dockerfile_has_the_rust_that_the_workspace_needs():
    workspace = tomllib.loads((REPO / "Cargo.toml").read_text())["workspace"]
    version = workspace["package"]["rust-version"]
    assert f"FROM rust:{version}-" in (REPO / "deploy/Dockerfile").read_text()


def start_image(host):
    entrypoint, arguments = image_command()
    command = [*host.command(entrypoint + arguments), "--url", f"http://{host.upstream}"]
    return host.start(command, FLAGKEEL_SDK_KEY="key")


def test_the_images_command_serves_flags_and_keeps_them(host):
    state = host.folder("/var/lib/flagkeel")
    relay = start_image(host)
    wait_until(lambda: banner(relay, "key") == "upstream")
    host.stop()
    assert any(state.iterdir())


def test_the_alerts_name_only_metrics_that_the_relay_gives(host):
    relay = start_image(host)
    given = set(re.findall(r"(?m)^\w+", ask(relay, "/metrics")[1]))
    rules = (REPO / "examples/prometheus/relay-alerts.yml").read_text()
    for rule in yaml.safe_load(rules)["groups"][0]["rules"]:
        named = set(re.findall(r"\w*flagkeel\w*", rule["expr"]))
        assert named and named <= given, rule["alert"]


@pytest.mark.parametrize("version", ["1.29", "1.37"])
@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda path: path.stem)
def test_the_manifest_fits_the_schema(manifest, version):
    # The tool's command line would pass a kind that it does not know.
    for resource in yaml.safe_load_all(manifest.read_text()):
        kubernetes_validate.validate(resource, version, strict=True)


class Pod:
    """The relay's container in a manifest."""

    def __init__(self, host, manifest):
        self.host, text = host, manifest.read_text()
        self.resources = {it["kind"]: it for it in yaml.safe_load_all(text)}
        workload = (self.resources.get("StatefulSet") or self.resources["Deployment"])["spec"]
        self.labels = workload["template"]["metadata"]["labels"]
        assert workload["selector"]["matchLabels"] == self.labels
        self.spec = workload["template"]["spec"]
        containers = self.spec["containers"] + self.spec.get("initContainers", [])
        [self.container] = [it for it in containers if it["name"] == "flagkeel"]
        if self.container in self.spec.get("initContainers", []):
            assert self.container["restartPolicy"] == "Always", "the application would never start"
        self.files = self.resources["ConfigMap"]["data"]
        self.probes = {k: v["httpGet"] for k, v in self.container.items() if k.endswith("Probe")}

        claims = [it["metadata"] for it in workload.get("volumeClaimTemplates", [])]
        volumes = {it["name"]: it for it in self.spec["volumes"] + claims}
        for mount in self.container["volumeMounts"]:
            assert "subPath" not in mount, "changes would not reach the relay"
            volume, path = volumes[mount["name"]], mount["mountPath"]
            if "configMap" in volume:
                assert volume["configMap"] == self.resources["ConfigMap"]["metadata"]
                self.config_path = path
                host.mount(path, self.files)
            elif "secret" in volume:
                assert f"create secret generic {volume['secret']['secretName']} " in text
                self.keys_path = path
                host.mount(path, dict.fromkeys(re.findall(r"--from-file=([\w-]+)", text), "old"))
            else:
                self.state = host.folder(path)

    def start(self):
        return self.host.start(self.host.command(image_command()[0] + self.container["args"]))

    def failing_probes(self, relay):
        return {name for name, it in self.probes.items() if ask(relay, it["path"])[0] != 200}


@pytest.fixture(params=MANIFESTS, ids=lambda path: path.stem)
def pod(request, host):
    return Pod(host, request.param)


def test_the_kubelet_and_the_service_can_reach_the_relay(pod):
    ports = {it["name"]: it["containerPort"] for it in pod.container["ports"]}
    used = [probe["port"] for probe in pod.probes.values()]
    if service := pod.resources.get("Service"):
        assert service["spec"]["selector"] == pod.labels
        assert pod.resources["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == pod.labels
        used += [it["targetPort"] for it in service["spec"]["ports"]]
    listen = tomllib.loads(pod.files["relay.toml"])["listen"]
    assert {f"0.0.0.0:{ports[name]}" for name in used} == {listen}


def test_an_outage_with_no_cache_fails_only_the_readiness_probe(host, pod):
    host.set_outage()
    assert pod.failing_probes(pod.start()) == pod.probes.keys() & {"readinessProbe"}


def test_a_pod_follows_its_volumes_drains_and_restarts_in_an_outage(host, pod):
    relay = pod.start()
    wait_until(lambda: banner(relay, "old") == "upstream")
    assert not pod.failing_probes(relay)

    host.mount(pod.keys_path, {"sdk-key": "new", "accept-key": "old"})
    wait_until(lambda: banner(relay, "new") == "upstream")
    assert banner(relay, "old") == "upstream"
    host.mount(pod.config_path, pod.files | {"overrides.yaml": OVERRIDE})
    wait_until(lambda: banner(relay, "new") == "overridden")
    host.mount(pod.config_path, pod.files)

    drain = drain_seconds(pod.files["relay.toml"])
    assert drain + STOP_SECONDS < pod.spec["terminationGracePeriodSeconds"]
    if probe := pod.container.get("readinessProbe"):
        assert probe["periodSeconds"] * probe.get("failureThreshold", 3) < drain
        host.processes[-1].terminate()
        wait_until(lambda: pod.failing_probes(relay) == {"readinessProbe"})
        wait_until(lambda: banner(relay, "new") == "upstream")
    # A second signal ends the drain.
    host.stop()
    assert any(pod.state.iterdir())

    host.set_outage()
    relay = pod.start()
    wait_until(lambda: banner(relay, "new") == "upstream")
    assert not pod.failing_probes(relay)
