// Each client with an end user's token. Whatever must stay hidden contains "hush".
import assert from "node:assert/strict";
import { test } from "node:test";

import { HttpAgent } from "@ag-ui/client";
import OpenAI from "openai";

import { AGENT, API, PICK, call, native, thinking, unique, until } from "./scripted.mjs";

const headers = { Authorization: `Bearer ${process.env.TOKEN}` };
const openai = new OpenAI({ baseURL: API, apiKey: process.env.TOKEN });
const LOOK_UP = call("hush_lookup", { why: "hush-argument" });
const DONE = thinking("hush-reasoning", "Done.");
const STEPS = [LOOK_UP, call("pick", { kind: "text" }), call("share", { to: "Bob" }), DONE];
const BOTH = { tools: [...call("share", { to: "Bob" }).tools, ...call("hush_refund", {}).tools] };

/** An ordinary input that the model answers with these steps. A script in the input would show the user its words. */
async function saying(steps) {
  const input = unique();
  await fetch(`${process.env.MODEL}/_script`, { method: "POST", body: JSON.stringify({ input, steps }) });
  return input;
}

const assertNothingHidden = (value) => assert.doesNotMatch(JSON.stringify(value), /hush/);

/** Approves the session's one pending call as an operator, and waits for the reply. */
async function approveAsOperator(id) {
  const session = await (await fetch(`${API}/sessions/${id}`, { headers })).json();
  assert.deepEqual(session.pending.map((each) => each.by), ["operator"]);
  const body = JSON.stringify({ answers: [{ tool_call_id: session.pending[0].tool_call_id, approve: true }], stream: false });
  assert.equal((await fetch(`${API}/sessions/${session.id}/resume`, { method: "POST", body })).status, 200);
}

async function openChat(sdk, as = headers) {
  const ai = await import(`ai${sdk}`);
  const state = {
    status: "ready",
    messages: [],
    snapshot: (value) => structuredClone(value),
    pushMessage: (message) => state.messages.push(structuredClone(message)),
    popMessage: () => state.messages.pop(),
    replaceMessage: (at, message) => (state.messages[at] = structuredClone(message)),
  };
  const chat = new ai.AbstractChat({
    state,
    transport: new ai.DefaultChatTransport({ api: `${API}/ai-sdk/${AGENT}?sdk=${sdk}`, headers: as }),
    sendAutomaticallyWhen: (given) =>
      ai.lastAssistantMessageIsCompleteWithToolCalls(given) || ai.lastAssistantMessageIsCompleteWithApprovalResponses(given),
    onToolCall: ({ toolCall }) => void chat.addToolOutput({ tool: "pick", toolCallId: toolCall.toolCallId, output: "a.txt" }),
  });
  const ready = (condition) => until(() => (assert.ifError(chat.error), chat.status === "ready" && condition()));
  return { ai, chat, ready };
}

for (const sdk of [6, 7]) {
  test(`useChat ${sdk} is asked for its own approval, and not for an operator's`, async () => {
    const { chat, ready } = await openChat(sdk);
    const states = () => chat.lastMessage.parts.filter((part) => part.toolCallId).map((part) => part.state);
    await chat.sendMessage({ text: await saying([BOTH, DONE]) });
    assert.deepEqual(states(), ["input-available", "approval-requested"]);
    await chat.addToolApprovalResponse({ id: chat.lastMessage.parts.at(-1).approval.id, approved: true });
    await until(async () => (await (await fetch(`${API}/sessions/${chat.id}`, { headers })).json()).pending.length === 1);
    await ready(() => true);
    await approveAsOperator(chat.id);
    const { data } = await (await fetch(`${API}/ai-sdk/${AGENT}/${chat.id}/messages`, { headers })).json();
    assert.equal(data[1].parts.at(-1).text, "Done.");
  });

  test(`useChat ${sdk} runs its tool and approves a call, beside a hidden one`, async () => {
    const { ai, chat, ready } = await openChat(sdk);
    await chat.sendMessage({ text: await saying(STEPS) });
    await ready(() => chat.lastMessage.parts.at(-1).state === "approval-requested");
    await chat.addToolApprovalResponse({ id: chat.lastMessage.parts.at(-1).approval.id, approved: true });
    await ready(() => chat.lastMessage.parts.at(-1).text === "Done.");

    const { data } = await (await fetch(`${API}/ai-sdk/${AGENT}/${chat.id}/messages`, { headers })).json();
    for (const messages of [chat.messages, await ai.validateUIMessages({ messages: data })]) {
      assert.deepEqual(messages[1].parts.filter((part) => part.toolCallId).map((part) => [part.type, part.input, part.output]), [
        ["tool-<private>", {}, "<private>"],
        ["tool-pick", { kind: "text" }, "a.txt"],
        ["tool-share", { to: "Bob" }, "<private>"],
      ]);
      assertNothingHidden(messages);
    }
  });
}

test("AG-UI runs its tool and approves a call, beside a hidden one", async () => {
  const agent = new HttpAgent({ url: `${API}/ag-ui/${AGENT}`, headers });
  agent.addMessage({ id: unique(), role: "user", content: await saying(STEPS) });
  await agent.runAgent();
  const [picking] = agent.messages.at(-1).toolCalls;
  assert.deepEqual(JSON.parse(picking.function.arguments), { kind: "text" });
  agent.addMessage({ id: unique(), role: "tool", toolCallId: picking.id, content: "a.txt" });
  await agent.runAgent();
  const [approval] = agent.pendingInterrupts;
  assert.equal(approval.message, "Run share?");
  await agent.runAgent({ resume: [{ interruptId: approval.id, status: "resolved", payload: { approved: true } }] });
  assert.equal(agent.messages.at(-1).content, "Done.");
  assertNothingHidden(agent.messages);
});

test("AG-UI is interrupted for its own approval only, and gets the rest once an operator has answered", async () => {
  const agent = new HttpAgent({ url: `${API}/ag-ui/${AGENT}`, headers });
  agent.addMessage({ id: unique(), role: "user", content: await saying([BOTH, DONE]) });
  await agent.runAgent();
  assert.deepEqual(agent.pendingInterrupts.map((each) => each.message), ["Run share?"]);
  const codes = [];
  const resume = [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload: { approved: true } }];
  await agent.runAgent({ resume }, { onRunErrorEvent: ({ event }) => void codes.push(event.code) });
  assert.deepEqual([codes, agent.pendingInterrupts], [["session_waiting"], []]);
  await approveAsOperator(agent.threadId);
  await agent.runAgent();
  assert.equal(agent.messages.at(-1).content, "Done.");
});

/** A new user's headers, an input whose reply takes a minute, and a function that revokes the user's token. */
async function revocable() {
  const user = unique();
  const { token } = await native("/tokens", { user, agents: [AGENT] });
  const revoke = () => fetch(`${API}/tokens?user=${user}`, { method: "DELETE" });
  return [{ Authorization: `Bearer ${token}` }, await saying([{ words: 240, delay_ms: 250 }]), revoke];
}

for (const sdk of [6, 7]) {
  test(`useChat ${sdk} gets an error if its token stops working in mid-reply`, async () => {
    const [own, text, revoke] = await revocable();
    const { chat } = await openChat(sdk, own);
    const sent = chat.sendMessage({ text });
    await until(() => chat.messages[1]?.parts.at(-1)?.text);
    await revoke();
    await sent;
    assert.match(chat.error.message, /^unauthorized: /);
  });
}

test("AG-UI gets an error if its token stops working in mid-reply", async () => {
  const [own, content, revoke] = await revocable();
  const agent = new HttpAgent({ url: `${API}/ag-ui/${AGENT}`, headers: own });
  agent.addMessage({ id: unique(), role: "user", content });
  const codes = [];
  await agent.runAgent({}, { onTextMessageStartEvent: () => void revoke(), onRunErrorEvent: ({ event }) => void codes.push(event.code) });
  assert.deepEqual(codes, ["unauthorized"]);
});

test("Responses carries a function and an approval, beside a hidden call", async () => {
  const conversation = unique();
  const respond = async (input) => (await openai.responses.stream({ model: AGENT, conversation, input }).finalResponse()).output;
  const [hidden, picking] = await respond(await saying(STEPS));
  const [asking] = await respond([{ type: "function_call_output", call_id: picking.call_id, output: "a.txt" }]);
  assert.deepEqual([picking, asking].map((item) => JSON.parse(item.arguments)), [{ kind: "text" }, { to: "Bob" }]);
  const last = await respond([{ type: "mcp_approval_response", approval_request_id: asking.id, approve: true }]);
  assert.equal(last.at(-1).content[0].text, "Done.");
  assertNothingHidden([hidden, last]);
});

test("the Chat Completions tool runner gets its tool's arguments, and no reasoning", async () => {
  const content = await saying([LOOK_UP, call("pick", { kind: "text" }), DONE]);
  const given = [];
  const tools = [{ type: "function", function: { name: "pick", ...PICK, function: (text) => (given.push(JSON.parse(text)), "a.txt") } }];
  const runner = openai.chat.completions.runTools({ model: AGENT, messages: [{ role: "user", content }], tools, stream: true });
  assert.equal(await runner.finalContent(), "Done.");
  assert.deepEqual(given, [{ kind: "text" }]);
  assertNothingHidden(runner.messages);
});
