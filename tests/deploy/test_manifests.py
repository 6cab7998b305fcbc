"""The Kubernetes manifests and the Compose file: valid, and true to the server."""

import os
import re
import subprocess

import kubernetes_validate
import pytest
import yaml

from tests.http.checks import run_command
from tests.service import Caller, Server
from tests.tools import DOCKER, answers, assert_solves, free_ports, run


@pytest.fixture(scope="module")
def objects():
    built = yaml.safe_load_all(run("kubectl", "kustomize", DOCKER))
    return {(each["kind"], each["metadata"]["name"]): each for each in built}


def pod_of(objects, kind="StatefulSet", name="linalgd"):
    pod = objects[kind, name]["spec"]["template"]["spec"]
    container = pod["containers"][0]
    return pod, container, {each["name"]: each.get("value") for each in container["env"]}


def assert_known(variables):
    """The server would ignore a misspelt one."""
    assert set(variables) <= set(re.findall(r"LINALGD_\w+", run_command("--help").stdout))


@pytest.mark.parametrize("version", ["1.33", "1.36"])
def test_every_object_fits_the_schemas(objects, version):
    assert len(objects) == 8
    for each in objects.values():
        kubernetes_validate.validate(each, version, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(each | {"misspelt": 1}, version, strict=True)


def test_selectors_select_and_the_drain_fits(objects):
    labels = [
        o["spec"]["template"]["metadata"]["labels"]
        for o in objects.values()
        if "template" in o.get("spec", {})
    ]
    for each in objects.values():
        if selector := each.get("spec", {}).get("selector"):
            assert selector.get("matchLabels", selector) in labels
    pod, container, env = pod_of(objects)
    delay, timeout = float(env["LINALGD_DRAIN_DELAY"]), float(env["LINALGD_DRAIN_TIMEOUT"])
    ready = container["readinessProbe"]
    assert ready["periodSeconds"] * ready["failureThreshold"] < delay
    assert float(env["LINALGD_TIMEOUT"]) < timeout < pod["terminationGracePeriodSeconds"] - delay
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1


def test_a_server_with_the_pods_settings_answers_its_probes_and_follows_the_secret(
    objects, tmp_path
):
    _, container, env = pod_of(objects)
    assert_known(env)
    (named,) = (each for each in container["env"] if each["name"] == "LINALGD_REPLICA_NAME")
    assert named["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
    env["LINALGD_REPLICA_NAME"] = "linalgd-0"
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    (probe_port,) = free_ports(1)
    assert env["LINALGD_PROBE_LISTEN"] == f"0.0.0.0:{ports['probes']}"
    for mount in container["volumeMounts"]:
        (tmp_path / mount["mountPath"][1:]).mkdir(parents=True)
    env = {name: f"{tmp_path}{text}" if text[0] == "/" else text for name, text in env.items()}
    secret = tmp_path / "etc/linalgd"

    def publish(key):
        """As the kubelet does: a link to a link to a folder."""
        (secret / key).mkdir()
        (secret / key / "keys").write_text(f"lab:{key}\n")
        (secret / "..new").symlink_to(key)
        (secret / "..new").rename(secret / "..data")

    publish("first")
    (secret / "keys").symlink_to("..data/keys")
    flags = "--backend", "cpu", "--probe-listen", f"127.0.0.1:{probe_port}", "--drain-delay", "0"
    with Server(*flags, env=env) as server:
        for kind in ["startup", "readiness", "liveness"]:
            assert container[f"{kind}Probe"]["httpGet"]["port"] == "probes"
            assert answers(probe_port, container[f"{kind}Probe"]["httpGet"]["path"])
        scaler = objects["HorizontalPodAutoscaler", "linalgd"]["spec"]
        metric = scaler["metrics"][0]["pods"]["metric"]["name"]
        assert f"\n{metric} 0\n" in Caller(probe_port).request("GET", "/metrics").body.decode()
        Caller(server.port, key="first").put("x?persist=true", 1)
        publish("other")
        assert_solves(Caller(server.port, key="other"))
        assert Caller(server.port, key="first").post("abs", x=1).status == 401


def test_the_balancer_names_every_pod_in_a_configuration_that_loads(objects, tmp_path):
    pod, container, env = pod_of(objects, "Deployment", "linalgd-balancer")
    files = objects["ConfigMap", pod["volumes"][0]["configMap"]["name"]]["data"]
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    most = objects["HorizontalPodAutoscaler", "linalgd"]["spec"]["maxReplicas"]
    assert re.findall(r'"linalgd-(\d+)\.', files["replicas.cfg"]) == [str(i) for i in range(most)]
    service = objects["StatefulSet", "linalgd"]["spec"]["serviceName"]
    assert objects["Service", service]["spec"]["clusterIP"] == "None"
    assert env["REPLICAS_DOMAIN"].startswith(f"{service}.")
    folder = container["volumeMounts"][0]["mountPath"]
    arguments = [word.replace(folder, str(tmp_path)) for word in container["args"]]
    env = {name: text.replace("$(NAMESPACE)", "test") for name, text in env.items() if text}
    run("haproxy", "-c", *arguments, env=os.environ | env)


def test_the_compose_file_is_valid_and_needs_a_key():
    command = "docker-compose", "-f", DOCKER / "compose.yaml", "config"
    services = yaml.safe_load(run(*command, env=os.environ | {"LINALGD_API_KEY": "k"}))["services"]
    service = services["linalgd"]
    assert_known(service["environment"])
    assert service["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    scrape = yaml.safe_load((DOCKER / "prometheus/prometheus.yml").read_text())["scrape_configs"][0]
    port = service["environment"]["LINALGD_PROBE_LISTEN"].split(":")[1]
    assert scrape["static_configs"] == [{"targets": [f"linalgd:{port}"]}]
    keyless = os.environ | {"LINALGD_API_KEY": ""}
    assert b"long random key" in subprocess.run(command, env=keyless, capture_output=True).stderr
