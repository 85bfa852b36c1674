"""Pods without Kubernetes: each has a network namespace on one bridge, and a host name.

The caller must be root in network, mount and process namespaces of its own, which reach nothing.
"""

import itertools
import json
import os
import re
import signal
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

Manifest = dict[str, Any]

TIMEOUT_SECONDS = 90
ENTRYPOINT = Path(__file__).parents[2] / "packaging/docker/entrypoint"


def run(*words: object) -> str:
    return subprocess.check_output([str(word) for word in words], text=True)


def wait_until(description: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {description}"
        time.sleep(0.1)


def image_mounts() -> list[object]:
    """The files of an unpacked image, or else the host's with the programs under test."""
    if root := os.environ.get("PINION_IMAGE_ROOT"):
        return ["--ro-bind", f"{root}/usr", "/usr"]
    mounts: list[object] = ["--ro-bind", "/usr", "/usr", "--tmpfs", "/usr/local/bin"]
    for name, source in [
        ("pinion-server", os.environ["PINION_SERVER"]),
        ("pinion", os.environ["PINION_TOOL"]),
        ("pinion-entrypoint", ENTRYPOINT),
    ]:
        mounts += ["--ro-bind", source, f"/usr/local/bin/{name}"]
    return mounts


class Machine:
    """The network, the names, and a directory for each volume, Secret and ConfigMap."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.numbers = itertools.count(2)
        self.addresses: dict[str, str] = {}
        run("mount", "-t", "tmpfs", "none", "/run")
        run("ip", "link", "set", "lo", "up")
        run("ip", "link", "add", "hub", "address", "02:00:00:00:00:01", "up", "type", "bridge")
        run("ip", "address", "add", "10.9.0.1/24", "dev", "hub")
        for name, text in [("hosts", ""), ("nsswitch.conf", "hosts: files\n")]:
            (root / name).write_text(text)
            run("mount", "--bind", root / name, f"/etc/{name}")

    def directory(self, *names: str) -> Path:
        path = self.root.joinpath(*names)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def plug_in(self, host: str) -> tuple[str, str]:
        """Makes a namespace with an address that was never used. Returns its name and that."""
        number = next(self.numbers)
        namespace = f"pod{number}"
        address = f"10.9.0.{number}"
        run("ip", "netns", "add", namespace)
        cable = ["type", "veth", "peer", "eth0", "netns", namespace]
        run("ip", "link", "add", namespace, "master", "hub", "up", *cable)
        for words in [f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"]:
            run("nsenter", f"--net=/run/netns/{namespace}", "ip", *words.split())
        self.addresses[host] = address
        self.publish_names()
        return namespace, address

    def unplug(self, host: str, namespace: str) -> None:
        run("ip", "link", "delete", namespace)
        del self.addresses[host]
        self.publish_names()

    def publish_names(self) -> None:
        # In place and at one length, since every pod has this very file mounted.
        lines = "".join(f"{address} {host}\n" for host, address in self.addresses.items())
        with open(self.root / "hosts", "r+") as hosts:
            hosts.write(lines.ljust(4000))


class Pod:
    """Runs a template's init containers and then its container, with a read-only root."""

    def __init__(self, machine: Machine, name: str, host: str, template: Manifest) -> None:
        self.machine = machine
        self.name = name
        self.host = host
        self.template = template
        self.spec = template["spec"]
        self.container = self.spec["containers"][0]
        self.namespace, self.address = machine.plug_in(host)
        self.process_id = 0
        self.status: int | None = None
        self.thread = threading.Thread(target=self.run_containers, daemon=True)
        self.thread.start()

    def run_containers(self) -> None:
        for container in [*self.spec.get("initContainers", []), self.container]:
            status = self.run_container(container)
            if status != 0:
                break
        self.status = status

    def run_container(self, container: Manifest) -> int:
        environment = {it["name"]: self.value_of(it) for it in container["env"]}
        words = container.get("command", ["pinion-entrypoint"]) + container["args"]
        words = [re.sub(r"\$\((\w+)\)", lambda name: environment[name[1]], it) for it in words]
        reader, writer = os.pipe()
        sandbox: list[object] = ["nsenter", f"--net=/run/netns/{self.namespace}", "bwrap"]
        sandbox += ["--unshare-user", "--uid", self.spec["securityContext"]["runAsUser"]]
        sandbox += ["--unshare-pid", "--as-pid-1", "--cap-drop", "ALL", "--info-fd", writer]
        sandbox += [*self.mounts(container), "--remount-ro", "/", "--chdir", "/data"]
        sandbox += ["--clearenv", "--setenv", "PATH", "/usr/local/bin:/usr/bin"]
        for name, value in environment.items():
            sandbox += ["--setenv", name, value]
        with open(self.machine.directory("logs") / self.name, "a") as log:
            command = [str(word) for word in sandbox + words]
            process = subprocess.Popen(command, stdout=log, stderr=log, pass_fds=[writer])
        os.close(writer)
        with open(reader) as info:
            self.process_id = json.load(info)["child-pid"]
        return process.wait()

    def value_of(self, variable: Manifest) -> str:
        source = variable.get("valueFrom", {})
        if secret := source.get("secretKeyRef"):
            path: Path = self.machine.directory("Secret", secret["name"]) / secret["key"]
            return path.read_text()
        if field := source.get("fieldRef"):
            return {"metadata.name": self.name, "status.podIP": self.address}[field["fieldPath"]]
        return str(variable["value"])

    def mounts(self, container: Manifest) -> list[object]:
        mounts = [*image_mounts(), "--proc", "/proc", "--dev", "/dev", "--dir", "/data"]
        for name in ["bin", "lib", "lib64"]:
            mounts += ["--symlink", f"usr/{name}", f"/{name}"]
        for name in ["hosts", "nsswitch.conf"]:
            mounts += ["--ro-bind", self.machine.root / name, f"/etc/{name}"]
        for mount in container["volumeMounts"]:
            source = self.volume(mount["name"]) / mount.get("subPath", "")
            mounts += ["--ro-bind" if mount.get("readOnly") else "--bind", source]
            mounts.append(mount["mountPath"])
        return mounts

    def volume(self, name: str) -> Path:
        volume: Manifest = next((it for it in self.spec["volumes"] if it["name"] == name), {})
        if "secret" in volume:
            return self.machine.directory("Secret", volume["secret"]["secretName"])
        if "configMap" in volume:
            return self.machine.directory("ConfigMap", volume["configMap"]["name"])
        return self.machine.directory("claims", f"{name}-{self.name}")

    def is_ready(self) -> bool:
        assert self.status is None, f"{self.name} has ended with status {self.status}"
        return self.passes("readinessProbe") and self.passes("livenessProbe")

    def passes(self, probe: str) -> bool:
        request = self.container[probe]["httpGet"]
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        url = f"http://{self.address}:{ports[request['port']]}{request['path']}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=6):
                return True
        except OSError:
            return False

    def terminate(self) -> None:
        os.kill(self.process_id, signal.SIGTERM)

    def finish(self) -> None:
        """Expects it to end by itself, and successfully."""
        wait_until(f"{self.name} has ended", lambda: self.status is not None)
        self.machine.unplug(self.host, self.namespace)
        assert self.status == 0, f"{self.name} has ended with status {self.status}"

    def crash(self) -> None:
        """As if its node had vanished: its peers get no word of it."""
        self.machine.unplug(self.host, self.namespace)
        os.kill(self.process_id, signal.SIGKILL)
        self.thread.join()
