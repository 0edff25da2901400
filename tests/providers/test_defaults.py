"""The default model, wire format and price for each configuration. No test here connects to a hosted provider."""

import pytest

from everloop.config import Config
from everloop.domain.usage import Usage
from everloop.providers.catalog import DEFAULT_MODELS
from everloop.providers.endpoints import find_endpoints
from everloop.providers.models import Models
from everloop.providers.registry import ModelRegistry
from everloop.providers.transports.clouds import bedrock_url
from everloop.settings import Settings
from tests.support.vendor import Vendor

AZURE = "https://shop.openai.azure.com"


@pytest.fixture
def models():
    def make(config=None, **variables):
        return Models(Settings(), Config.model_validate(config or {}), environment=variables)

    return make


@pytest.mark.parametrize(
    ("variables", "name", "api"),
    [
        ({"OPENAI_API_KEY": "k"}, "gpt-6-luna", "responses"),
        ({"OPENAI_BASE_URL": "https://eu.api.openai.com/v1"}, "gpt-6-luna", "responses"),
        ({"OPENAI_API_KEY": "k"}, "gpt-audio-mini", "openai"),
        ({"OPENAI_BASE_URL": "https://gateway.test/v1"}, "gpt-6-luna", "openai"),
        ({"OPENAI_BASE_URL": f"{AZURE}/openai/v1/"}, "mine", "responses"),
        ({"AZURE_OPENAI_ENDPOINT": f"{AZURE}/"}, "azure/mine", "responses"),
        ({"AWS_REGION": "us-east-1"}, "bedrock/us.anthropic.claude-sonnet-5-6", "anthropic"),
        ({"AWS_REGION": "us-east-1"}, "bedrock/openai.gpt-5.5", "responses"),
        ({"GOOGLE_CLOUD_PROJECT": "p"}, "vertex/google/gemini-3.8-flash", "openai"),
    ],
)
def test_the_address_and_the_model_choose_the_wire_format(models, variables, name, api):
    assert models(**variables).describe(name).profile.api == api


def test_a_profile_chooses_the_wire_format_for_a_provider_or_one_model(models):
    providers = {"a": {"base_url": "https://a.test", "profile": "openai"}, "openai": {"profile": {"api": "openai"}}}
    known = models(
        {"providers": providers, "models": {"new": {"model": "a/m", "profile": {"api": "responses"}}}},
        OPENAI_API_KEY="k",
    )
    assert [known.describe(name).profile.api for name in ("a/m", "openai/m", "new")] == [
        "openai",
        "openai",
        "responses",
    ]


@pytest.mark.parametrize("provider", [name for name in DEFAULT_MODELS if name != "openrouter"])
def test_each_default_model_has_a_price(models, provider):
    known = models(**{f"{provider.upper()}_API_KEY": "k"}, AWS_REGION="us-east-1", GOOGLE_CLOUD_PROJECT="p")
    assert known.default == DEFAULT_MODELS[provider][0]
    assert known.describe(known.default).price.of(Usage(1000, 1000, cached_tokens=2000), cache_writes=500) > 0


def test_a_region_alone_sets_up_no_provider_and_takes_no_name_from_a_gateway(models):
    assert models(AWS_REGION="us-east-1", GOOGLE_CLOUD_PROJECT="p").default == "demo"
    model = models(AWS_REGION="us-east-1", OPENAI_BASE_URL="http://gateway.test").describe("bedrock/nova")
    assert (model.provider, model.id) == ("openai", "bedrock/nova")


def test_a_gateway_charges_a_makers_price_and_a_model_that_anyone_can_host_has_none(models):
    known = models(OPENAI_BASE_URL="http://gateway.test")
    assert known.describe("claude-sonnet-5-6").window == 1_000_000 and known.describe("gpt-6-luna").price
    assert not any(known.describe(name).price for name in ("gpt-oss-120b", "ollama/gpt-6-luna", "mistral-7b"))


def test_an_alias_overrides_the_library_and_bills_a_cache_write_as_the_vendors_do(models):
    alias = {"window": 9000, "price": {"input": 2, "output": 8}}
    model = models({"models": {"gpt-6-luna": alias}}, OPENAI_API_KEY="k").describe("gpt-6-luna")
    assert (model.window, model.price.of(Usage(100_000), cache_writes=100_000)) == (9000, 0.25)


@pytest.mark.slow
def test_the_default_is_the_first_usual_model_on_offer_at_the_price_of_the_providers_list(launch):
    server, (_, second, third, *_) = Vendor(), DEFAULT_MODELS["openai"]
    listed = {"id": second, "context_length": 9000, "pricing": {"prompt": "1", "completion": "1"}}
    server.documents = {"/models": {"data": [{"id": "other"}, {"id": third}, listed]}}
    service = launch(OPENAI_BASE_URL=server.url, model=None)
    usage = service.api.session().send("Hello")["usage"]
    assert f"{second}, with a window of 9000" in service.output and server.requests[0]["model"] == second
    assert usage["cost"] == usage["input_tokens"] + usage["output_tokens"]


@pytest.mark.slow
def test_a_provider_that_starts_later_is_never_replaced_by_the_demo(launch):
    vllm = Vendor()
    vllm.is_up = False
    session = launch(VLLM_BASE_URL=vllm.url, OPENAI_BASE_URL=None, model=None).api.session()
    assert session.send("Hello")["error"]["code"] == "server"
    vllm.is_up, vllm.documents = True, {"/models": {"data": [{"id": "a"}, {"id": "b"}]}}
    assert "on offer: a, b" in session.resume()["error"]["message"]
    vllm.documents = {"/models": {"data": [{"id": "Qwen/Qwen3-8B", "max_model_len": 9000}]}}
    assert session.resume()["output_text"] == "Fine." and vllm.requests[0]["model"] == "Qwen/Qwen3-8B"
    assert session.get("/sends/1/rounds")["data"][0]["context_fill"]


@pytest.mark.parametrize(
    "variables",
    [{"GEMINI_API_KEY": "k"}, {"OPENAI_BASE_URL": "https://api.openai.com/v1/"}, {"AZURE_OPENAI_ENDPOINT": AZURE}],
)
def test_a_vendor_never_gets_a_prompt_meant_for_another_vendor(models, variables):
    assert models(**variables).describe("anthropic/claude-sonnet-5-6").provider == "anthropic"


@pytest.mark.parametrize(
    ("id_", "url", "api"),
    [
        ("openai.gpt-6-luna", "bedrock-mantle.us-east-1.api.aws/openai/v1", "responses"),
        ("us.openai.gpt-6-luna", "bedrock-runtime.us-east-1.amazonaws.com/openai/v1", "responses"),
        ("openai.gpt-oss-120b-1:0", "bedrock-runtime.us-east-1.amazonaws.com/openai/v1", "openai"),
        ("qwen.qwen3-32b", "bedrock-mantle.us-east-1.api.aws/v1", "openai"),
    ],
)
def test_a_bedrock_model_is_called_at_the_url_that_serves_it(models, id_, url, api):
    """The URLs come from litellm's model_prices_and_context_window.json and llms/bedrock_mantle."""
    endpoint = find_endpoints(Config(), {"AWS_REGION": "us-east-1"})["bedrock"]
    profile = models(AWS_REGION="us-east-1").describe(f"bedrock/{id_}").profile
    assert (bedrock_url(endpoint, id_), profile.api) == (f"https://{url}", api)
    assert (profile.sampling == "without_reasoning") == (api == "responses")


def test_gemini_on_vertex_has_its_price_and_its_efforts(models):
    model = models(GOOGLE_CLOUD_PROJECT="p").describe("vertex/google/gemini-3.8-flash")
    assert model.price and model.profile.efforts == ["low", "medium", "high"]


def test_a_plugin_does_not_change_the_default_provider():
    config = Config.model_validate({"providers": {"echo": {}}})
    known = find_endpoints(config, {"VLLM_BASE_URL": "http://vllm.test/v1"}, ["echo"])
    assert ModelRegistry(config, known).default_provider == "vllm"
