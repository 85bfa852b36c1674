"""Installs the chart in the mode that the argument names, and puts it through a deployment's life.

PINION_SERVER and PINION_TOOL are the programs. See `pods` for where this must run.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import redis
from pods import Machine, Pod, run, wait_until
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException
from redis.retry import Retry
from release import NAME, Release

KEYS = [f"key:{number}" for number in range(100)]
STARTED = time.monotonic()


def step(description: str) -> None:
    print(f"{time.monotonic() - STARTED:5.1f} s: {description}", flush=True)


def eventually(description: str, condition: Callable[[], object]) -> None:
    def holds() -> object:
        try:
            return condition()
        except (redis.RedisError, RedisClusterException):
            return False

    wait_until(description, holds)


class Deployment:
    """A release, as its clients see it."""

    def __init__(self, machine: Machine, values: dict[str, object]) -> None:
        step("install")
        self.release = Release(machine, {"config": "threads 1", **values})
        self.pods = self.release.pods
        self.options: dict[str, Any] = {"decode_responses": True, "socket_timeout": 5}
        self.options |= {"password": self.release.password(), "socket_connect_timeout": 1}
        if secret := values.get("tls.existingSecret"):
            authority = machine.directory("Secret", str(secret)) / "ca.crt"
            self.options |= {"ssl": True, "ssl_ca_certs": str(authority)}
        self.round = 0

    def connect(self, host: str, port: int = 6379) -> redis.Redis:
        return redis.Redis(host, port, retry=Retry(NoBackoff(), 0), **self.options)

    def client(self) -> redis.Redis | redis.RedisCluster:
        return self.connect(next(iter(self.pods.values())).host)

    def check_data(self) -> None:
        """Each key has the value of the last round, and takes a new one."""

        def advance() -> bool:
            with self.client() as client:
                for key in KEYS:
                    # An earlier try may have got this far.
                    found = int(client.set(key, self.round + 1, get=True) or 0)
                    assert found >= self.round, f"{key} has lost round {self.round}"
            return True

        eventually("every key can be written", advance)
        self.round += 1

    def change_every_address(self) -> None:
        step("change every address")
        self.release.restart(list(self.pods))
        self.check_data()


class Watched(Deployment):
    def sentinels(self) -> list[redis.Redis]:
        pods = [pod for pod in self.pods.values() if "sentinel" in pod.name]
        return [self.connect(pod.host, 26379) for pod in pods]

    def master(self) -> Pod:
        address = self.sentinels()[0].sentinel_get_master_addr_by_name("main", True)
        return next(pod for pod in self.pods.values() if (pod.host, 6379) == address)

    def client(self) -> redis.Redis:
        return self.connect(self.master().host)

    def await_replicas(self, count: int) -> None:
        def knows_all(sentinel: redis.Redis) -> bool:
            replicas = sentinel.sentinel_slaves("main")
            peers = sentinel.sentinel_sentinels("main", True)
            assert isinstance(peers, list)
            linked = [it for it in replicas if it["flags"] == "slave"]
            linked = [it for it in linked if it["master-link-status"] == "ok"]
            return len(linked) == count and len(peers) == 2

        eventually("the sentinels know everyone", lambda: all(map(knows_all, self.sentinels())))
        eventually("the replicas can take over", lambda: is_safe(self.client(), count))


class Cluster(Deployment):
    def client(self) -> redis.RedisCluster:
        return redis.RedisCluster(next(iter(self.pods.values())).host, **self.options)

    def masters(self) -> list[Pod]:
        pods = self.pods.values()
        return [pod for pod in pods if self.connect(pod.host).info()["role"] == "master"]

    def check_shape(self, masters: int, replicas: int) -> None:
        with self.client() as client:
            nodes = client.cluster_nodes().values()
        assert len(nodes) == masters * (1 + replicas), nodes
        shares = [sum(int(it[-1]) - int(it[0]) + 1 for it in node["slots"]) for node in nodes]
        assert sum(abs(share - 16384 / masters) < 1 for share in shares) == masters, shares
        assert len({pod.name.rsplit("-", 1)[0] for pod in self.masters()}) == masters
        self.check_data()

    def await_replicas(self, count: int) -> None:
        def are_safe() -> bool:
            return all(is_safe(self.connect(pod.host), count) for pod in self.masters())

        eventually("the replicas can take over", are_safe)


def is_safe(master: redis.Redis, replicas: int) -> bool:
    info = master.info()
    if master.config_get("safe-failover") == {"safe-failover": "off"}:
        return bool(info["connected_slaves"] == replicas)
    return bool(info["roster_members"] == 1 + replicas)


def standalone(machine: Machine) -> None:
    deployment = Deployment(machine, {"mode": "standalone", "config": "timeout 70"})
    deployment.check_data()

    step("lose the pod")
    [pod] = deployment.pods.values()
    pod.crash()
    deployment.release.replace(pod)
    deployment.check_data()

    step("change the configuration, which a rewrite in between must not undo")
    deployment.release.upgrade({"config": "timeout 80"})
    deployment.client().config_rewrite()
    deployment.change_every_address()
    assert deployment.client().config_get("timeout") == {"timeout": "80"}


def sentinel(machine: Machine) -> None:
    tls = machine.directory("Secret", "tls")
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=pinion -addext"
    names = f"subjectAltName=DNS:*.{NAME}-pods.test.svc.cluster.local"
    run("openssl", *request.split(), names, "-keyout", tls / "tls.key", "-out", tls / "tls.crt")
    (tls / "ca.crt").write_text((tls / "tls.crt").read_text())
    deployment = Watched(machine, {"mode": "sentinel", "tls.existingSecret": "tls"})
    deployment.await_replicas(2)
    deployment.check_data()

    step("lose the master with its volume")
    deployment.release.lose_with_volume(deployment.master())
    deployment.check_data()
    deployment.await_replicas(2)

    step("add a replica, now that the first pod is not the master")
    deployment.release.upgrade({"sentinel.replicas": 3})
    deployment.await_replicas(3)

    step("remove it")
    deployment.release.upgrade({"sentinel.replicas": 2})
    deployment.change_every_address()
    deployment.await_replicas(2)


def cluster(machine: Machine) -> None:
    deployment = Cluster(machine, {"mode": "cluster"})
    release = deployment.release
    deployment.check_shape(3, 1)
    deployment.await_replicas(1)
    deployment.check_data()

    step("lose a master with its volume")
    release.lose_with_volume(deployment.masters()[1])
    release.upgrade({})
    deployment.check_shape(3, 1)

    deployment.change_every_address()
    deployment.await_replicas(1)

    step("scale up")
    release.upgrade({"cluster.masters": 4})
    deployment.check_shape(4, 1)

    step("scale down, also to no replicas although one has become a master")
    release.upgrade({"cluster.masters": 3, "cluster.replicas": 0})
    deployment.check_shape(3, 0)


def main() -> None:
    scenario = {it.__name__: it for it in [standalone, sentinel, cluster]}[sys.argv[1]]
    machine = Machine(Path(tempfile.mkdtemp()))
    try:
        scenario(machine)
    except BaseException:
        for log in sorted(machine.directory("logs").iterdir()):
            print(f"--- {log.name}", *log.read_text().splitlines()[-8:], sep="\n")
        raise
    step("done")


if __name__ == "__main__":
    main()
