"""The lists of the models and tools that a tenant may use."""

import pytest

from tests.support.client import ok
from tests.support.vendor import Vendor


def test_a_tenant_is_shown_only_the_models_that_it_may_use(guarded, tenant):
    assert ok(tenant.api.get("/catalog/models")) == {"default": "scripted", "models": ["scripted", "demo"]}
    tenant.set(grants={"models": ["pri*"]})
    assert ok(tenant.api.get("/catalog/models"))["models"] == ["scripted", "priced", "demo"]


def test_a_tenant_is_shown_only_the_tools_that_it_may_use_and_can_store_them_all(guarded, tenant):
    assert ok(tenant.api.get("/catalog/tools"))["python"] == []
    tenant.set(grants={"plugins": ["guard*"]})
    listed = ok(tenant.api.get("/catalog/tools"))
    sets = {each["name"]: [tool["name"] for tool in each["tools"]] for each in listed["builtin"]}
    assert "current_time" in sets["timers"] and not {"workspace", "skills", "tasks"} & set(sets)
    assert [tool["name"] for tool in listed["python"]] == ["guarded"]
    tenant.agent(*({"type": kind, "name": each["name"]} for kind in ("builtin", "python") for each in listed[kind]))


def test_the_defaults_are_what_an_empty_spec_is_stored_as(tenant):
    assert ok(tenant.api.get("/catalog/defaults")) == ok(tenant.api.put("/agents/empty", json={}))["spec"]


@pytest.mark.slow
def test_each_provider_s_models_are_listed_under_names_that_reach_it_and_the_list_is_kept(launch):
    vllm, down = Vendor(), Vendor()
    vllm.documents, down.is_up = {"/models": {"data": [{"id": "b"}, {"id": "Qwen/Qwen3-8B"}]}}, False
    api = launch(VLLM_BASE_URL=vllm.url, LLAMACPP_BASE_URL=down.url).api
    listed = ok(api.get("/catalog/models"))["models"]
    assert listed == ["scripted", "vllm/Qwen/Qwen3-8B", "vllm/b", "demo"]
    vllm.documents = {"/models": {"data": [{"id": "later"}]}}
    assert ok(api.get("/catalog/models"))["models"] == listed
    assert api.session(model=listed[1]).send("Hello")["output_text"] == "Fine."
    assert vllm.requests[0]["model"] == "Qwen/Qwen3-8B"


@pytest.mark.slow
def test_the_mcp_servers_of_the_config_file_are_listed(launch, tmp_path):
    (config := tmp_path / "everloop.toml").write_text('[mcp_servers.notes]\ncommand = "true"\n')
    assert ok(launch(config=config).api.get("/catalog/tools"))["mcp"] == ["notes"]
