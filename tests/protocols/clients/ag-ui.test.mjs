import assert from "node:assert/strict";
import { test } from "node:test";

import { HttpAgent } from "@ag-ui/client";
import { PROTOCOL_VERSION } from "@ag-ui/core";

import { AGENT, API, CUT, DELEGATING, PICK, call, held, native, script, stored, thinking, unique, until } from "./scripted.mjs";

const tools = [{ name: "pick", ...PICK }];

function open(content, options) {
  const agent = new HttpAgent({ url: `${API}/ag-ui/${AGENT}`, ...options });
  if (content) agent.addMessage({ id: unique(), role: "user", content });
  return agent;
}

const outline = (agent) => agent.messages.slice(1).map((m) => [m.role, m.content ?? m.toolCalls[0].function.name]);
const resolve = (agent, payload) =>
  agent.runAgent({ resume: [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload }] });

test("a server tool, a front-end tool, an approval and a question each take their turn", async () => {
  const question = call("ask_user", { question: "Tea?" });
  const agent = open(script(call("add", { a: 1, b: 2 }), call("pick"), call("guarded"), question, thinking("Hm.", "Done.")));
  await agent.runAgent({ tools });
  assert.deepEqual(agent.pendingInterrupts, []);
  agent.addMessage({ id: unique(), role: "tool", toolCallId: agent.messages.at(-1).toolCalls[0].id, content: "a.txt" });
  await agent.runAgent({ tools });
  await resolve(agent, { approved: true });
  assert.equal(agent.pendingInterrupts[0].message, "Tea?");
  await resolve(agent, "Yes.");

  const calls = [["add", "3"], ["pick", "a.txt"], ["guarded", "done"], ["ask_user", "Yes."]];
  const rounds = calls.flatMap(([name, result]) => [["assistant", name], ["tool", result]]);
  assert.deepEqual(outline(agent), [...rounds, ["reasoning", "Hm."], ["assistant", "Done."]]);

  const reloaded = open(null, { threadId: agent.threadId });
  await reloaded.runAgent();
  assert.deepEqual(outline(reloaded), outline(agent));
});

test("a front-end tool that was called beside an approval is still named once that is given", async () => {
  const agent = open(script({ tools: [{ name: "pick" }, { name: "guarded" }] }));
  await agent.runAgent({ tools });
  const resume = [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload: true }];
  let pending;
  await agent.runAgent({ resume }, { onRunFinishedEvent: (run) => void (pending = run.pendingToolCallIds) });
  assert.deepEqual(pending, [agent.messages[1].toolCalls[0].id]);
});

test("a retry takes back the first try, and nothing else", async () => {
  const { step, release } = held("One two three.", "One more time.");
  const agent = open(script(call("guarded"), call("add", { a: 1, b: 2 }), step));
  await agent.runAgent();
  const running = resolve(agent, { approved: true });
  await until(() => agent.messages.at(-1).content === "One two ");
  await release();
  await running;
  assert.deepEqual(outline(agent).map(([, said]) => said), ["guarded", "done", "add", "3", "One more time."]);
});

test("a run after a drop rejoins, and ends with the whole text once", async () => {
  const { step, release } = held("One two three.");
  const dropped = open(script(call("add", { a: 1, b: 2 }), step));
  const first = dropped.runAgent();
  await until(() => dropped.messages.at(-1).content === "One two ");
  const agent = open(null, { threadId: dropped.threadId, initialMessages: dropped.messages });
  await agent.runAgent({}, { onTextMessageContentEvent: () => void release() });
  await first;
  assert.deepEqual(outline(agent), [["assistant", "add"], ["tool", "3"], ["assistant", "One two three."]]);
});

test("a message that comes again is replayed, unless it was edited or the run says to regenerate", async () => {
  const agent = open("First");
  const again = async (content, forwardedProps) => {
    agent.setMessages([{ ...agent.messages[0], content }]);
    await agent.runAgent({ forwardedProps });
    assert.deepEqual(await stored(agent.threadId, "user"), [content]);
    assert.deepEqual(outline(agent), [["assistant", "Plain reply to 2 messages."]]);
    return (await native(`/sessions/${agent.threadId}`)).last_send.index;
  };
  const sends = [await again("First"), await again("First"), await again("First", { regenerate: true }), await again("Edited")];
  assert.deepEqual(sends, [1, 1, 2, 3]);
});

test("a cancelled approval makes way for a new message", async () => {
  const agent = open(script(call("guarded")));
  await agent.runAgent();
  agent.addMessage({ id: unique(), role: "user", content: script({ text: "As you wish." }) });
  await agent.runAgent({ resume: [{ interruptId: agent.pendingInterrupts[0].id, status: "cancelled" }] });
  assert.equal(agent.messages.at(-1).content, "As you wish.");
  assert.match((await stored(agent.threadId, "tool"))[0], /denied/);
});

test("a failed run says why, and the next one carries on without running its tool again", async () => {
  const agent = open(script(call("add", { a: 1, b: 2 }), { text: "Three.", fail: [{ status: 401 }] }));
  const codes = [];
  await agent.runAgent({}, { onRunErrorEvent: ({ event }) => void codes.push(event.code) });
  await agent.runAgent();
  assert.deepEqual(codes, ["auth"]);
  assert.deepEqual(outline(agent), [["assistant", "add"], ["tool", "3"], ["assistant", "Three."]]);
});

test("a run declares the protocol's version, also when it only loads a thread", async () => {
  const declared = [];
  const subscriber = { onRunStartedEvent: ({ event }) => void declared.push(event.protocolVersion) };
  await open("Hello").runAgent({}, subscriber);
  await open().runAgent({}, subscriber);
  assert.deepEqual(declared, [PROTOCOL_VERSION, PROTOCOL_VERSION]);
});

test("a reply that the output cap cut keeps its text, and is an error", async () => {
  const agent = open(script(CUT));
  const ends = [];
  const record = ({ event }) => void ends.push(event.code ?? event.type);
  await agent.runAgent({}, { onRunErrorEvent: record, onRunFinishedEvent: record });
  assert.deepEqual([ends, outline(agent)], [["length"], [["assistant", "Take two"]]]);
});

test("a reply that is cut after an approval leaves no interrupt, so the thread takes the next message", async () => {
  const agent = open(script(call("guarded"), CUT));
  const codes = [];
  agent.subscribe({ onRunErrorEvent: ({ event }) => void codes.push(event.code) });
  await agent.runAgent();
  await resolve(agent, true);
  agent.addMessage({ id: unique(), role: "user", content: script({ text: "Tablets." }) });
  await agent.runAgent();
  assert.deepEqual([codes, agent.messages.at(-1).content], [["length"], "Tablets."]);
});

test("a tool's message says how its call ended, also after a reload", async () => {
  const agent = open(script(call("add", { a: 1, b: 2 }), call("add", { a: "one" }), call("guarded"), { text: "No." }));
  await agent.runAgent();
  await resolve(agent, false);
  const reloaded = open(null, { threadId: agent.threadId });
  await reloaded.runAgent();
  const results = ({ messages }) => messages.filter((message) => message.role === "tool");
  for (const each of [agent, reloaded]) {
    assert.deepEqual(results(each).map((result) => result.metadata.outcome), ["done", "failed", "denied"]);
  }
  assert.deepEqual(results(reloaded).map((result) => Boolean(result.error)), [false, true, true]);
});

test("a sub-agent's call that is denied is shown as denied", async () => {
  const agent = open(script(DELEGATING.spawn_agent(call("guarded"), { text: "Could not." }), { text: "No." }));
  await agent.runAgent();
  const [{ toolCallId }] = agent.pendingInterrupts;
  await resolve(agent, false);
  assert.equal(agent.messages.find((message) => message.toolCallId === toolCallId).metadata.outcome, "denied");
});

for (const [name, delegate] of Object.entries(DELEGATING)) {
  test(`an approval and a question below ${name} are interrupts, also after a reload`, async () => {
    const below = delegate(call("guarded"), call("ask_user", { question: "Tea?" }), { text: "Did it." });
    const before = open(script(below, { text: "Done." }));
    await before.runAgent();
    const agent = open(null, { threadId: before.threadId });
    await agent.runAgent();
    assert.deepEqual(agent.pendingInterrupts, before.pendingInterrupts);
    await resolve(agent, true);
    assert.equal(agent.pendingInterrupts[0].message, "Tea?");
    await resolve(agent, "Yes.");

    const calls = agent.messages[1].toolCalls;
    assert.deepEqual(calls.map((each) => each.function.name), [name, "guarded", "ask_user"]);
    const results = calls.map(({ id }) => agent.messages.filter((message) => message.toolCallId === id));
    assert.deepEqual(results.map((found) => found.length), [1, 1, 1]);
    assert.deepEqual([results[0][0].content, agent.messages.at(-1).content], ["Did it.", "Done."]);
  });
}

const ENDINGS = {
  "a reply": { text: "Here." },
  "a failure": { text: "" },
  "a failure that passes": { text: "Here.", fail: [{ status: 401 }] },
};
for (const [ending, step] of Object.entries(ENDINGS)) {
  test(`a tool's file is in one message's metadata after ${ending}, another run, a further turn and a reload`, async () => {
    const agent = open(script(call("make_report"), step));
    await agent.runAgent();
    await agent.runAgent();
    agent.addMessage({ id: unique(), role: "user", content: script({ text: "Anything else?" }) });
    await agent.runAgent();
    assert.equal(agent.messages.at(-1).content, "Anything else?");
    const reloaded = open(null, { threadId: agent.threadId });
    await reloaded.runAgent();
    for (const { messages } of [agent, reloaded]) {
      const [file, ...others] = messages.flatMap((message) => message.metadata?.files ?? []);
      assert.deepEqual([file.filename, others], ["report.csv", []]);
      assert.equal(await (await fetch(file.url)).text(), "item,price\ntea,3\n");
    }
  });
}
