"""What Helm and the controllers of Kubernetes would do with the chart's manifests."""

import base64
import shutil
from pathlib import Path

import yaml
from pods import Machine, Manifest, Pod, run, wait_until

CHART = Path(__file__).parents[2] / "packaging/helm/pinion"
NAME = "pinion"
NAMESPACE = "test"


class Release:
    def __init__(self, machine: Machine, values: dict[str, object]) -> None:
        self.machine = machine
        self.values: dict[str, object] = {}
        self.pods: dict[str, Pod] = {}
        self.upgrade(values)

    def password(self) -> str:
        return (self.machine.directory("Secret", NAME) / "password").read_text()

    def upgrade(self, changes: dict[str, object]) -> None:
        """Returns when the hooks have succeeded and all pods are ready."""
        action = "upgrade" if self.values else "install"
        self.values |= changes
        options = [f"--set={name}={value}" for name, value in self.values.items()]
        text = run("helm", "template", NAME, CHART, "--namespace", NAMESPACE, *options)
        manifests = [manifest for manifest in yaml.safe_load_all(text) if manifest]
        self.run_hooks(manifests, f"pre-{action}")
        for manifest in manifests:
            self.store(manifest)
        self.scale([manifest for manifest in manifests if manifest["kind"] == "StatefulSet"])
        self.run_hooks(manifests, f"post-{action}")
        self.await_ready()

    def await_ready(self) -> None:
        for pod in self.pods.values():
            wait_until(f"{pod.name} is ready", pod.is_ready)

    def run_hooks(self, manifests: list[Manifest], event: str) -> None:
        for job in manifests:
            if event in job["metadata"].get("annotations", {}).get("helm.sh/hook", "").split(","):
                Pod(self.machine, event, event, job["spec"]["template"]).finish()

    def store(self, manifest: Manifest) -> None:
        for key, text in manifest.get("data", {}).items():
            path = self.machine.directory(manifest["kind"], manifest["metadata"]["name"]) / key
            if manifest["kind"] == "ConfigMap":
                # A running pod keeps the file that it has mounted.
                path.unlink(missing_ok=True)
                path.write_text(text)
            elif not path.exists():
                # With a server to ask, the chart keeps the password that it finds.
                path.write_bytes(base64.b64decode(text))

    def scale(self, stateful_sets: list[Manifest]) -> None:
        wanted = {
            f"{it['metadata']['name']}-{index}": it["spec"]
            for it in stateful_sets
            for index in range(it["spec"]["replicas"])
        }
        self.stop([name for name in self.pods if name not in wanted])
        for name, spec in wanted.items():
            if name in self.pods:
                self.pods[name].template = spec["template"]
            else:
                host = f"{name}.{spec['serviceName']}.{NAMESPACE}.svc.cluster.local"
                self.pods[name] = Pod(self.machine, name, host, spec["template"])

    def stop(self, names: list[str]) -> list[Pod]:
        pods = [self.pods.pop(name) for name in names]
        for pod in pods:
            pod.terminate()
        for pod in pods:
            pod.finish()
        return pods

    def replace(self, pod: Pod) -> None:
        """Starts its successor, which has another address."""
        self.pods[pod.name] = Pod(self.machine, pod.name, pod.host, pod.template)

    def restart(self, names: list[str]) -> None:
        for pod in self.stop(names):
            self.replace(pod)
        self.await_ready()

    def lose_with_volume(self, pod: Pod) -> None:
        pod.crash()
        shutil.rmtree(pod.volume("data"))
        self.replace(pod)
