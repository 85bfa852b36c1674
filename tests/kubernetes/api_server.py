"""Has a real API server judge all that the chart renders, in each mode.

Nothing runs a pod there, so each template is also offered as a Pod, which is when the restricted
Pod Security Standard is enforced. The caller must be root in network and process namespaces of its
own, with which the servers end.
"""

import json
import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml
from pods import Manifest, run, wait_until
from release import CHART, NAME, NAMESPACE

EVERY_OPTION = (
    "tls.existingSecret=tls,auth.usersSecret=users,requireZones=true,storage.className=fast,"
    "monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true"
)
OPERATOR_GROUP = "monitoring.coreos.com"


def succeeds(command: str) -> bool:
    return subprocess.run(command.split(), capture_output=True).returncode == 0


def start_api_server() -> None:
    run("ip", "link", "set", "lo", "up")
    run("openssl", "genrsa", "-out", "accounts.key", "2048")
    token = secrets.token_hex()
    Path("tokens").write_text(f"{token},admin,1,system:masters\n")
    subprocess.Popen(["etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=error"])
    # It refuses to advertise a loopback address, so it gets one that is reserved for examples.
    options = """--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --cert-dir=certs
        --advertise-address=192.0.2.1 --endpoint-reconciler-type=none --token-auth-file=tokens
        --service-cluster-ip-range=10.0.0.0/24 --service-account-issuer=https://localhost
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"""
    with open("api.log", "w") as log:
        subprocess.Popen(["kube-apiserver", *options.split()], stderr=log)
    os.environ |= {"KUBECONFIG": "kubeconfig", "HOME": os.getcwd(), "NO_PROXY": "*"}
    for setting in [
        "set-cluster test --server=https://127.0.0.1:6443 --insecure-skip-tls-verify",
        f"set-credentials test --token={token}",
        f"set-context test --cluster=test --user=test --namespace={NAMESPACE}",
        "use-context test",
    ]:
        run("kubectl", "config", *setting.split())
    wait_until("the API server listens", lambda: run("ss", "-Hltn", "sport", "6443"))
    wait_until("the API server is ready", lambda: succeeds("kubectl get --raw /readyz"))


def create(manifests: list[Manifest], *options: str) -> None:
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    command = ["kubectl", "create", "--validate=strict", "--warnings-as-errors", "-f", "-"]
    subprocess.run([*command, *options], input=text, text=True, check=True, stdout=subprocess.PIPE)


def define_operator_kinds() -> None:
    """The Prometheus Operator's own definitions if there is a folder of them, else lenient ones."""
    if folder := os.environ.get("PINION_OPERATOR_CRDS"):
        run("kubectl", "create", "-f", folder)
    else:
        create([lenient_definition(kind) for kind in ["ServiceMonitor", "PrometheusRule"]])
    wait_until("they are served", lambda: succeeds("kubectl get servicemonitors,prometheusrules"))


def lenient_definition(kind: str) -> Manifest:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{OPERATOR_GROUP}"},
        "spec": {
            "group": OPERATOR_GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def pods_of(manifests: list[Manifest]) -> Iterator[Manifest]:
    """As their controllers would make them."""
    for owner in manifests:
        if template := owner.get("spec", {}).get("template"):
            claim_templates = owner["spec"].get("volumeClaimTemplates", [])
            claims = [it["metadata"]["name"] for it in claim_templates]
            volumes = [{"name": it, "persistentVolumeClaim": {"claimName": it}} for it in claims]
            yield {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": template["metadata"] | {"name": owner["metadata"]["name"]},
                "spec": template["spec"] | {"volumes": template["spec"]["volumes"] + volumes},
            }


def check_rendering(values: str) -> None:
    text = run("helm", "template", NAME, CHART, "--namespace", NAMESPACE, "--set", values)
    manifests = [manifest for manifest in yaml.safe_load_all(text) if manifest]
    manifests += list(pods_of(manifests))
    create(manifests, "--dry-run=server")
    print(f"{len(manifests)} objects: {values.replace(EVERY_OPTION, 'every option')}", flush=True)


def check_upgrade() -> None:
    """An upgrade changes no field that is immutable, and keeps the password."""
    release = [NAME, CHART, "--no-hooks"]
    read_password = ["kubectl", "get", "secret", NAME, "--output=jsonpath={.data.password}"]
    run("helm", "install", *release, "--set", f"mode=cluster,{EVERY_OPTION}")
    password = run(*read_password)
    run("helm", "upgrade", *release, "--reuse-values", "--set", "cluster.masters=4,maxmemory=60%")
    assert password and run(*read_password) == password


def main() -> None:
    os.chdir(tempfile.mkdtemp())
    try:
        start_api_server()
    except BaseException:
        print(Path("api.log").read_text()[-2000:])
        raise
    define_operator_kinds()
    run("kubectl", "create", "namespace", NAMESPACE)
    run("kubectl", "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    run("kubectl", "create", "serviceaccount", "default")
    for mode in ["standalone", "sentinel", "cluster"]:
        check_rendering(f"mode={mode}")
        check_rendering(f"mode={mode},{EVERY_OPTION}")
    check_upgrade()


if __name__ == "__main__":
    main()
