"""The Kubernetes manifests and the image, as they are written. No pod runs."""

import re

import pytest
import yaml

from tests.support.service import ROOT

DEPLOYMENTS = {
    document["metadata"]["name"]: document["spec"]
    for path in (ROOT / "deploy/kubernetes").rglob("*.yaml")
    for document in yaml.safe_load_all(path.read_text())
    if document["kind"] == "Deployment"
}


@pytest.mark.parametrize("name", ["everloop-api", "everloop-worker"])
def test_an_upgrade_stops_the_old_pods_and_migrates_before_the_new_ones_start(name):
    pod = DEPLOYMENTS[name]["template"]["spec"]
    (migration,), (service,) = pod["initContainers"], pod["containers"]
    assert DEPLOYMENTS[name]["strategy"] == {"type": "Recreate"} and migration["args"] == ["migrate"]
    assert (migration["image"], migration["envFrom"]) == (service["image"], service["envFrom"])


def test_a_changed_setting_does_not_change_the_pods_template():
    (generator,) = yaml.safe_load((ROOT / "deploy/kubernetes/base/kustomization.yaml").read_text())[
        "configMapGenerator"
    ]
    assert generator["options"] == {"disableNameSuffixHash": True}


def test_the_advice_for_workspaces_has_the_user_namespace_that_an_unmasked_proc_needs():
    guide = (ROOT / "docs/guides/sandbox.md").read_text(encoding="utf-8")
    [pod] = [yaml.safe_load(block)["spec"] for block in re.findall(r"```yaml\n(spec:.*?)```", guide, re.DOTALL)]
    assert pod["containers"][0]["securityContext"]["procMount"] == "Unmasked" and pod["hostUsers"] is False


def test_the_image_installs_the_commands_that_the_manual_starts_mcp_servers_with():
    debian_packages = {"npx": "npm"}
    guide = (ROOT / "docs/guides/mcp.md").read_text(encoding="utf-8")
    [installed] = re.findall(r"apt-get install (.*)", (ROOT / "Dockerfile").read_text(encoding="utf-8"))
    commands = set(re.findall(r'^command = "(.+)"', guide, re.MULTILINE)) - {"python"}
    assert commands and all(debian_packages.get(command) in installed.split() for command in commands)
