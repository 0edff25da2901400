// `useChat` is a thin hook over `AbstractChat`, which is what runs here.
import assert from "node:assert/strict";
import { test } from "node:test";

import { AGENT, API, CUT, DELEGATING, PICK, call, held, native, script, stored, thinking, unique, until } from "./scripted.mjs";

const SDK = process.env.SDK;
const ai = await import(`ai${SDK}`);

function open({ id = unique(), messages = [], ...options } = {}) {
  const state = {
    status: "ready",
    messages,
    snapshot: (value) => structuredClone(value),
    pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (at, message) => (state.messages = state.messages.with(at, structuredClone(message))),
  };
  const chat = new ai.AbstractChat({
    id,
    state,
    transport: new ai.DefaultChatTransport({
      api: `${API}/ai-sdk/${AGENT}${SDK === "7" ? "?sdk=7" : ""}`,
      body: { tools: { pick: PICK } },
      fetch: (...request) => (chat.requests++, fetch(...request)),
    }),
    sendAutomaticallyWhen: (given) =>
      ai.lastAssistantMessageIsCompleteWithToolCalls(given) || ai.lastAssistantMessageIsCompleteWithApprovalResponses(given),
    onToolCall: ({ toolCall: { toolName, toolCallId } }) => {
      chat.ran.push(toolName);
      chat.addToolOutput({ tool: toolName, toolCallId, output: { file: "a.txt" } });
    },
    ...options,
  });
  return Object.assign(chat, { ran: [], requests: 0 });
}

const history = async (id) => ai.validateUIMessages({ messages: (await native(`/ai-sdk/${AGENT}/${id}/messages`)).data });
const texts = (chat) => chat.lastMessage.parts.filter((part) => part.type === "text").map((part) => part.text);
const tool = (chat, name) => chat.lastMessage.parts.find((part) => part.type === `tool-${name}`);
const said = (chat, text) => until(() => (assert.ifError(chat.error), chat.status === "ready" && texts(chat).at(-1) === text));
const outline = (messages) =>
  messages.map(({ id, role, parts }) => [id, role, parts.map((p) => [p.type, p.text, p.input, p.output])]);

test("reasoning, a server tool, a browser tool and an approval make one message, as history has it", async () => {
  const chat = open();
  const steps = [{ text: "Adding.", ...call("add", { a: 1, b: 2 }) }, call("pick"), call("guarded"), thinking("Hm.", "Done.")];
  await chat.sendMessage({ text: script(...steps) });
  await until(() => chat.status === "ready" && tool(chat, "guarded")?.state === "approval-requested");
  assert.deepEqual(outline(await history(chat.id)), outline(chat.messages));

  await chat.addToolApprovalResponse({ id: tool(chat, "guarded").approval.id, approved: true });
  await said(chat, "Done.");
  assert.deepEqual(chat.ran, ["pick"]);
  assert.deepEqual(await stored(chat.id, "tool"), ["3", '{"file":"a.txt"}', "done"]);
  assert.equal(chat.lastMessage.parts.at(-2).text, "Hm.");
  assert.deepEqual(outline(await history(chat.id)), outline(chat.messages));
  assert.equal(chat.requests, 3);
});

test("a browser tool beside an approval runs once and is posted once, and a denial says why", async () => {
  const chat = open();
  await chat.sendMessage({ text: script({ tools: [{ name: "pick" }, { name: "guarded" }] }, { text: "Fine." }) });
  await until(() => chat.status === "ready" && tool(chat, "pick").providerExecuted);
  await chat.addToolApprovalResponse({ id: tool(chat, "guarded").approval.id, approved: false, reason: "Too dear." });
  await said(chat, "Fine.");
  assert.equal(tool(chat, "guarded").state, "output-denied");
  assert.equal(tool({ lastMessage: (await history(chat.id)).at(-1) }, "guarded").state, "output-denied");
  assert.match((await stored(chat.id, "tool")).join(), /a\.txt.*Too dear/);
  assert.deepEqual([chat.ran, chat.requests], [["pick"], 3]);
});

async function retried(retry) {
  const chat = open();
  const { step, release } = held("One two three.", retry);
  const sending = chat.sendMessage({ text: script(step) });
  await until(() => chat.lastMessage?.role === "assistant" && texts(chat)[0] === "One two ");
  await release();
  await sending;
  assert.ifError(chat.error);
  return texts(chat);
}

test("a retry that says the same is not seen", async () => {
  assert.deepEqual(await retried("One two three."), ["One two three."]);
});

test("a retry that says something else removes the first try, or in 6 marks it", async () => {
  const first = SDK === "7" ? [] : ["One two \n\n[That reply was cut off.]\n\n"];
  assert.deepEqual(await retried("One more time."), [...first, "One more time."]);
});

test("a reload in mid-reply ends with the whole text once", async () => {
  const before = open();
  const { step, release } = held("One two three.");
  const sending = before.sendMessage({ text: script({ text: "Adding.", ...call("add", { a: 1, b: 2 }) }, step) });
  await until(() => before.lastMessage?.role === "assistant" && texts(before)[1] === "One two ");
  await before.stop();
  await sending;

  const chat = open({ id: before.id, messages: await history(before.id) });
  const resuming = chat.resumeStream();
  await until(() => texts(chat)[1] === "One two ");
  await release();
  await resuming;
  await chat.resumeStream();
  assert.deepEqual(texts(chat), ["Adding.", "One two three."]);
  assert.deepEqual(chat.messages.map((m) => m.id), before.messages.map((m) => m.id));
});

test("regenerate and edit branch the session, even at an input from the native API", async () => {
  const { id } = await native("/sessions", { agent: AGENT });
  await native(`/sessions/${id}/sends`, { input: "First", stream: false });
  const chat = open({ id, messages: await history(id) });
  await chat.sendMessage({ text: "Second" });
  await chat.regenerate();
  assert.equal(chat.lastMessage.metadata.sendIndex, 3);
  assert.deepEqual(await stored(id, "user"), ["First", "Second"]);

  await chat.sendMessage({ text: "First, edited", messageId: chat.messages[0].id });
  await chat.regenerate();
  assert.deepEqual(await stored(id, "user"), ["First, edited"]);
  assert.deepEqual(outline(await history(id)), outline(chat.messages));
});

test("a failed send is the chat's error", async () => {
  const chat = open();
  await chat.sendMessage({ text: script({ status: 401 }) });
  assert.match(chat.error.message, /^auth: /);
});

const asking = (chat) => chat.lastMessage.parts.filter((part) => part.state === "approval-requested");
const states = (chat) => chat.lastMessage.parts.filter((part) => part.toolCallId).map((part) => part.state);

async function decide(chat, ...decisions) {
  await until(() => (assert.ifError(chat.error), chat.status === "ready" && asking(chat).length === decisions.length));
  for (const approved of decisions) await chat.addToolApprovalResponse({ id: asking(chat)[0].approval.id, approved });
}

for (const [name, delegate] of Object.entries(DELEGATING)) {
  for (const reloads of [false, true]) {
    test(`approvals below ${name} are answered in the chat${reloads ? " after a reload" : ""}`, async () => {
      let chat = open();
      await chat.sendMessage({ text: script(delegate(call("guarded"), call("guarded"), { text: "Did one." }), { text: "Done." }) });
      if (reloads) chat = open({ id: chat.id, messages: await history(chat.id) });
      await decide(chat, true);
      await decide(chat, false);
      await said(chat, "Done.");
      assert.deepEqual(states(chat).sort(), ["output-available", "output-available", "output-denied"]);
      assert.deepEqual([tool(chat, name).output, chat.requests], ["Did one.", reloads ? 2 : 3]);
    });
  }
}

test("two sub-agents' approvals and the agent's own are answered together", async () => {
  const chat = open();
  const spawn = () => DELEGATING.spawn_agent(call("guarded"), { text: "Did it." }).tools[0];
  await chat.sendMessage({ text: script({ tools: [spawn(), spawn(), { name: "guarded" }] }, { text: "Done." }) });
  await until(async () => {
    assert.ifError(chat.error);
    if (chat.status === "ready") await decide(chat, ...asking(chat).map(() => true));
    return texts(chat).at(-1) === "Done.";
  });
  assert.deepEqual(states(chat), Array(5).fill("output-available"));
  assert.deepEqual((await stored(chat.id, "tool")).sort(), ["Did it.", "Did it.", "done"]);
});

test("a sub-agent's question is answered in the chat", async () => {
  const chat = open();
  const asks = DELEGATING.spawn_agent(call("ask_user", { question: "Which?" }), { text: "That one." });
  await chat.sendMessage({ text: script(asks, { text: "Done." }) });
  await said(chat, "Done.");
  assert.deepEqual([chat.ran, chat.requests, tool(chat, "spawn_agent").output], [["ask_user"], 2, "That one."]);
});

test("a reply that the output cap cut says so, also in the history", async () => {
  const reasons = [];
  const chat = open({ onFinish: ({ finishReason }) => reasons.push(finishReason) });
  await chat.sendMessage({ text: script(CUT) });
  assert.deepEqual([reasons, texts(chat)], [["length"], ["Take two"]]);
  assert.deepEqual([chat.lastMessage, (await history(chat.id))[1]].map((each) => each.metadata.stopReason), ["length", "length"]);
});

test("a tool's file is a part whose link needs no header, and which can be sent back", async () => {
  const chat = open();
  await chat.sendMessage({ text: script(call("make_report"), call("guarded"), { text: "Here." }) });
  await chat.addToolApprovalResponse({ id: tool(chat, "guarded").approval.id, approved: true });
  await said(chat, "Here.");
  const loaded = await history(chat.id);
  assert.deepEqual(outline(loaded), outline(chat.messages));
  for (const { parts } of [chat.lastMessage, loaded.at(-1)]) {
    const [file, ...others] = parts.filter((part) => part.type === "file");
    assert.deepEqual([file.mediaType, file.providerMetadata.everloop.filename, others], ["text/csv", "report.csv", []]);
    assert.equal(await (await fetch(file.url)).text(), "item,price\ntea,3\n");
  }

  await chat.sendMessage({ text: "What is in it?", files: [loaded.at(-1).parts.at(-1)] });
  assert.ifError(chat.error);
  assert.match((await native(`/sessions/${chat.id}/sends/2/rounds/1/prompt`)).blocks.at(-1).text, /tea,3/);
});
