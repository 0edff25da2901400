"""Agent frameworks as clients of the OpenAI routes. Each is imported in its own tests, because that takes seconds."""

import asyncio

import openai
import pytest
from pydantic import BaseModel

from tests.support.client import Session
from tests.support.model import calls, own_tools, script

pytestmark = pytest.mark.slow

ADD = calls("add", a=40, b=2)
OUR_TOOLS = {"type": "mcp", "server_label": "everloop"}


class Total(BaseModel):
    total: int


def pick() -> str:
    """Pick a file."""
    return "a.txt"


def with_both_tools():
    return script({"text": "Adding.", **ADD}, calls("pick"), {"text": "Done."})


@pytest.fixture
def only_session(api, agent):
    def find():
        (session,) = api.all("/sessions", agent=agent)
        return Session(api, session["id"])

    return find


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def async_client(service, run):
    http = openai.DefaultAsyncHttpxClient(trust_env=False)
    yield (opened := openai.AsyncOpenAI(base_url=f"{service.url}/v1", api_key="none", http_client=http))
    run(opened.close())


@pytest.fixture(params=["responses", "completions"])
def protocol(request):
    return request.param


class TestAgentsSdk:
    @pytest.fixture
    def agents(self):
        import agents

        agents.set_tracing_disabled(True)
        return agents

    @pytest.fixture
    def make(self, agents, async_client, agent):
        def make_agent(protocol="responses", name="A", **fields):
            kind = agents.OpenAIResponsesModel if protocol == "responses" else agents.OpenAIChatCompletionsModel
            return agents.Agent(name=name, model=kind(agent, async_client), **fields)

        return make_agent

    def test_two_turns_with_tools_and_structured_output(self, agents, make, run, protocol, only_session):
        first = run(agents.Runner.run(make(protocol, tools=[agents.function_tool(pick)]), with_both_tools()))
        more = [*first.to_input_list(), {"role": "user", "content": script({"text": '{"total": 42}'})}]
        second = run(agents.Runner.run(make(protocol, output_type=Total), more))
        assert (first.final_output, second.final_output) == ("Done.", Total(total=42))
        assert only_session().texts("tool") == ["42", "a.txt"]

    @pytest.mark.parametrize("instructions", ["You are B.", None])
    def test_a_handoff_changes_the_instructions_the_tools_and_the_output(
        self, agents, make, run, model, protocol, instructions
    ):
        b = make(protocol, "B", instructions=instructions, tools=[agents.function_tool(pick)], output_type=Total)
        text = script(calls("transfer_to_b"), calls("pick"), {"text": '```json\n{"total": 1}\n```'})
        result = run(agents.Runner.run(make(protocol, instructions="You are A.", handoffs=[b]), text))
        last = model.requests(text)[-1]
        system = last["messages"][0]["content"]
        assert result.final_output == Total(total=1)
        assert "You are A." not in system and ("You are B." in system) == bool(instructions)
        assert "pick" in own_tools(last) and "transfer_to_b" not in own_tools(last)

    @pytest.mark.parametrize("approve", [True, False])
    def test_an_approval_is_an_interruption_and_a_session_keeps_the_conversation(
        self, agents, make, run, async_client, only_session, approve
    ):
        session = agents.OpenAIConversationsSession(openai_client=async_client)
        a = make(tools=[agents.HostedMCPTool(tool_config=OUR_TOOLS)])
        waiting = run(agents.Runner.run(a, script(ADD, calls("guarded"), {"text": "Done."}), session=session))
        state, (interruption,) = waiting.to_state(), waiting.interruptions
        (state.approve if approve else state.reject)(interruption)
        assert run(agents.Runner.run(a, state, session=session)).final_output == "Done."
        assert run(agents.Runner.run(a, script({"text": "Again."}), session=session)).final_output == "Again."
        assert ("denied" in only_session().texts("tool")[1]) != approve
        assert run(session.pop_item())["content"][0]["text"] == "Again."

    def test_an_approval_that_it_cannot_answer_is_an_error_that_says_what_to_declare(self, agents, make, run):
        with pytest.raises(openai.APIStatusError, match="server_label") as refusal:
            run(agents.Runner.run(make(), script(calls("guarded"))))
        assert refusal.value.code == "session_waiting"

    def test_a_streamed_run_continues_a_conversation_by_its_id(self, agents, make, run, async_client, only_session):
        async def talk():
            id_, a = (await async_client.conversations.create()).id, make(tools=[agents.function_tool(pick)])
            for text in (with_both_tools(), script({"text": "Again."})):
                result = agents.Runner.run_streamed(a, text, conversation_id=id_)
                assert [event async for event in result.stream_events()]
            return id_, result.final_output

        assert run(talk()) == (only_session().id, "Again.")


class TestPydanticAi:
    @pytest.fixture
    def make(self, async_client, agent, protocol):
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        kind = OpenAIResponsesModel if protocol == "responses" else OpenAIChatModel
        return lambda **fields: Agent(kind(agent, provider=OpenAIProvider(openai_client=async_client)), **fields)

    def test_two_turns_with_tools_and_structured_output(self, make, run, only_session):
        assistant = make(tools=[pick], output_type=Total)
        first = run(assistant.run(script(ADD, calls("pick"), calls("final_result", total=42))))
        second = run(assistant.run(script(calls("final_result", total=7)), message_history=first.all_messages()))
        assert (first.output, second.output) == (Total(total=42), Total(total=7))
        assert only_session().texts("tool")[:2] == ["42", "a.txt"]

    def test_its_own_approval_of_a_tool_spans_two_runs(self, make, run, only_session):
        from pydantic_ai import DeferredToolRequests, Tool

        assistant = make(tools=[Tool(pick, requires_approval=True)], output_type=[str, DeferredToolRequests])
        first = run(assistant.run(with_both_tools()))
        approved = first.output.build_results(approve_all=True)
        assert (
            run(assistant.run(message_history=first.all_messages(), deferred_tool_results=approved)).output == "Done."
        )
        assert only_session().texts("tool") == ["42", "a.txt"]

    def test_an_approval_of_the_service_is_an_error_and_never_an_output(self, make, run):
        from pydantic_ai import ModelHTTPError

        with pytest.raises(ModelHTTPError, match="session_waiting"):
            run(make(output_type=Total).run(script(calls("guarded"))))


class TestLangChain:
    @pytest.fixture
    def make(self, service, agent):
        from langchain_openai import ChatOpenAI

        with openai.DefaultHttpxClient(trust_env=False) as http:
            settings = {"base_url": f"{service.url}/v1", "api_key": "none", "http_client": http}
            yield lambda protocol: ChatOpenAI(model=agent, use_responses_api=protocol == "responses", **settings)

    def test_two_turns_with_tools(self, make, protocol, only_session):
        from langchain.agents import create_agent

        graph = create_agent(make(protocol), [pick])
        messages = graph.invoke({"messages": [("user", with_both_tools())]})["messages"]
        messages = graph.invoke({"messages": [*messages, ("user", script({"text": "Again."}))]})["messages"]
        assert (messages[-3].text, messages[-1].text) == ("Done.", "Again.")
        assert only_session().texts("tool") == ["42", "a.txt"]

    @pytest.mark.parametrize(
        ("method", "step"), [("function_calling", calls("Total", total=3)), ("json_schema", {"text": '{"total": 3}'})]
    )
    def test_structured_output(self, make, protocol, method, step):
        assert make(protocol).with_structured_output(Total, method=method).invoke(script(step)) == Total(total=3)

    def test_an_approval_is_answered_in_the_next_message(self, make, only_session):
        llm, asking = make("responses"), ("user", script(calls("guarded"), {"text": "Done."}))
        waiting = llm.invoke([asking])
        answer = {"type": "mcp_approval_response", "approval_request_id": waiting.content[0]["id"], "approve": True}
        assert llm.invoke([asking, waiting, ("user", [answer])]).text == "Done."
        assert "denied" not in only_session().texts("tool")[0]
