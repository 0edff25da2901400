// Approvals, questions and client tools, against the real service.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { answer, approve, deny, InvalidArgument, InvalidRequest, SendAborted, type Pending } from "everloop-client";

import { call, collect, everloop, script, sessionWith, stored, unreliable } from "./support.ts";

const DONE = { text: "Done." };
const PICK = { type: "client", name: "pick" } as const;
const ADD = { type: "python", name: "add", approval: true } as const;
const adding = (...sums: number[]) => ({ tools: sums.map((a) => ({ name: "add", args: { a, b: 0 } })) });

test("each handler runs once for each call, although every response is lost or cut", async () => {
  const session = await sessionWith({ ...PICK, approval: true }, ADD, { type: "builtin", name: "ask_user" });
  const together = [call("pick", { n: 1 }), adding(5), call("ask_user", { question: "Tea?" })].flatMap(
    ({ tools }) => tools,
  );
  const seen: string[] = [];
  const send = await unreliable().send(session, script({ tools: together }, call("pick", { n: 2 }), DONE), {
    clientTools: { pick: ({ n }) => (seen.push(`ran ${n}`), { n }) },
    onApproval: ({ name }) => (seen.push(`approved ${name}`), true),
    onQuestion: () => (seen.push("asked"), false),
  });
  assert.equal(send.output_text, "Done.");
  assert.deepEqual(seen.toSorted(), ["approved add", "approved pick", "approved pick", "asked", "ran 1", "ran 2"]);
  assert.deepEqual((await stored(session, "tool")).toSorted(), ["5", "false", '{"n":1}', '{"n":2}']);
});

test("two readers of one send run a tool once, and both reach the end", async () => {
  const session = await sessionWith(PICK);
  await everloop.send(session, script(call("pick"), DONE));
  let runs = 0;
  const read = () => everloop.streamSend(session, 1, { clientTools: { pick: () => ++runs } }).wait();
  assert.deepEqual(
    (await Promise.all([read(), read()])).map(({ status }) => status),
    ["completed", "completed"],
  );
  assert.equal(runs, 1);
});

test("a result that could not be delivered is kept for the next reader", async () => {
  const session = await sessionWith(PICK);
  let runs = 0;
  const clientTools = { pick: () => ++runs };
  const cutOff = everloop.withOptions({
    patienceSeconds: 0,
    fetch: (url, init) => (url.endsWith("/resume") ? Promise.reject(new TypeError()) : fetch(url, init)),
  });
  const input = script(call("pick"), DONE);
  const { code, idempotencyKey } = await cutOff.send(session, input, { clientTools }).catch((error) => error);
  assert.equal(code, "unreachable");
  assert.equal((await everloop.send(session, input, { clientTools, idempotencyKey })).index, 1);
  assert.deepEqual([runs, await stored(session, "tool")], [1, ["1"]]);
});

test("a tool does not run for a send that was aborted while its reader lagged", async () => {
  const session = await sessionWith(PICK);
  let runs = 0;
  const reply = everloop.stream(session, script(call("pick"), DONE), { clientTools: { pick: () => ++runs } });
  await assert.rejects(async () => {
    for await (const { type } of reply) if (type === "send.waiting") await everloop.abort(session);
  }, SendAborted);
  assert.equal(runs, 0);
});

test("a tool does not run if the send was aborted while the one before it ran", async () => {
  const session = await sessionWith(PICK);
  let runs = 0;
  const clientTools = { pick: () => (runs++, everloop.abort(session)) };
  const tools = [1, 2].flatMap((n) => call("pick", { n }).tools);
  await assert.rejects(everloop.send(session, script({ tools }, DONE), { clientTools }), SendAborted);
  assert.equal(runs, 1);
});

test("the model gets a tool's whole result, and an error only if the tool throws", async () => {
  const circle: unknown[] = [];
  circle.push(circle);
  const clientTools = {
    throws: () => Promise.reject(new Error("No file.")),
    odd: () => [2n ** 64n, NaN, new Set([1]), new Map([["a", 2]])],
    circular: () => circle,
    silent() {},
  };
  const names = Object.keys(clientTools);
  const session = await sessionWith(...names.map((name) => ({ ...PICK, name })));
  await everloop.send(session, script({ tools: names.map((name) => ({ name, args: {} })) }, DONE), { clientTools });
  const results = (await everloop.listMessages(session).all()).filter(({ role }) => role === "tool");
  assert.deepEqual(
    results.map(({ is_error, text }) => [is_error, text.split(":")[0]]),
    [
      [true, "No file."],
      [false, '["18446744073709551616","NaN",[1],[["a",2]]]'],
      [false, "The tool ran, but its result cannot be sent"],
      [false, "null"],
    ],
  );
});

test("only a real yes approves, and a handler that could not work is refused", async () => {
  const session = await sessionWith(ADD);
  for (const handlers of [{ clientTools: [() => 1] }, { clientTools: new Map() }, { onApproval: true }]) {
    await assert.rejects(everloop.send(session, "Unsent", handlers as never), InvalidArgument);
  }
  const onApproval = () => "no" as never;
  await assert.rejects(everloop.send(session, script(adding(1), DONE), { onApproval }), InvalidArgument);
  assert.equal((await everloop.getSend(session, 1)).status, "waiting");
});

test("an approval that has just expired is no error", async () => {
  const session = await sessionWith({ ...ADD, approval: { expires_seconds: 1 } });
  async function onApproval({ expires_at }: Pending) {
    await setTimeout(Date.parse(expires_at!) - Date.now() + 1);
    return true;
  }
  assert.equal((await everloop.send(session, script(adding(1), DONE), { onApproval })).output_text, "Done.");
});

test("a call that no handler answers is left waiting, and is asked about once", async () => {
  const session = await sessionWith(ADD, { ...PICK, name: "constructor" });
  const asked: number[] = [];
  function onApproval(pending: Pending) {
    const { a } = JSON.parse(pending.arguments);
    return asked.push(a) && a === 1 ? undefined : a === 2 ? deny(pending, "Too much.") : false;
  }
  const tools = [...adding(1, 2, 3).tools, ...call("constructor").tools];
  const send = await everloop.send(session, script({ tools }, DONE), { onApproval, clientTools: {} });
  assert.deepEqual([send.status, asked, send.pending.length], ["waiting", [1, 2, 3], 2]);
  const answers = send.pending.map((pending) =>
    pending.kind === "approval" ? approve(pending) : answer(pending, "Mine."),
  );
  const types = (await collect(unreliable().streamResume(session, { answers }))).map(({ type }) => type);
  // The four results are stored together, and then the reply.
  assert.equal(types.filter((type) => type === "message.created").length, 5);
  assert.match((await stored(session, "tool")).join(), /Too much\./);
});

test("a question can be declined", async () => {
  const session = await sessionWith({ type: "builtin", name: "ask_user" });
  const onQuestion = (pending: Pending) => deny(pending, "Not now.");
  await everloop.send(session, script(call("ask_user", { question: "Tea?" }), DONE), { onQuestion });
  assert.match((await stored(session, "tool")).join(), /denied.*Not now\./);
});

test("more calls than a send repeats in its events are all answered", async () => {
  const session = await sessionWith(ADD);
  const sums = Array.from({ length: 23 }, (_, n) => n);
  let asked = 0;
  const send = await everloop.send(session, script(adding(...sums), DONE), { onApproval: () => ++asked > 0 });
  assert.deepEqual([send.status, asked], ["completed", 23]);
});

test("an approver's edit is what runs, and one that does not fit throws", async () => {
  const session = await sessionWith(ADD);
  const editing = (a: unknown) => ({ onApproval: (pending: Pending) => approve(pending, { arguments: { a, b: 2 } }) });
  await assert.rejects(everloop.send(session, script(adding(1), DONE), editing([])), InvalidRequest);
  await everloop.streamSend(session, 1, editing(40)).wait();
  assert.deepEqual(await stored(session, "tool"), ["42"]);
});

test("if someone else answers first, the reply goes on with their answer", async () => {
  const session = await sessionWith(ADD);
  const onApproval = async (pending: Pending) => Boolean(await everloop.resume(session, { answers: [deny(pending)] }));
  assert.equal((await everloop.send(session, script(adding(1), DONE), { onApproval })).output_text, "Done.");
  assert.match((await stored(session, "tool")).join(), /denied/);
});

test("a sub-agent's call is answered in its parent's reply", async () => {
  const session = await sessionWith(ADD, { type: "builtin", name: "subagents" });
  const input = script(call("spawn_agent", { task: script(adding(1, 2), adding(3), { text: "Six." }) }), DONE);
  let asked = 0;
  const send = await everloop.send(session, input, { onApproval: () => ++asked > 0 });
  assert.deepEqual([send.output_text, asked], ["Done.", 3]);
});

test("an answer for background work follows that work's own send", async () => {
  const session = await sessionWith({ ...ADD, approval: { background: true } });
  await everloop.send(session, script(adding(7), DONE));
  let pending: Pending[] = [];
  while (!pending.length) ({ pending } = await everloop.getSession(session));
  const send = await unreliable().resume(session, { answers: [approve(pending[0]!)] });
  assert.deepEqual([send.status, send.session_id], ["completed", pending[0]!.child_id]);
});

test("an answer to a deferred call leads to the model's reply", async () => {
  const session = await sessionWith(ADD);
  const { pending } = await everloop.send(session, script(adding(7)), { source: "event" });
  await everloop.send(session, script(DONE));
  const send = await unreliable().resume(session, { answers: [approve(pending[0]!)] });
  assert.deepEqual([send.status, send.index, send.source], ["completed", 3, "task"]);
});

test("a blanket yes does not repeat a call that may have taken effect", async () => {
  const url = `${process.env.MODEL}/_effect/${crypto.randomUUID()}`;
  const session = await sessionWith({ type: "http", name: "pay", url: `${url}?drop=1` });
  const send = await everloop.send(session, script(call("pay"), call("pay"), DONE), { onApproval: () => true });
  assert.deepEqual([send.status, Boolean(send.pending[0]?.repeats)], ["waiting", true]);
  assert.equal(((await (await fetch(url)).json()) as unknown[]).length, 1);
});

test("a signal ends the wait for a person", async () => {
  const stopping = new AbortController();
  const onApproval = () => new Promise<boolean>(() => stopping.abort());
  const sending = everloop.send(await sessionWith(ADD), script(adding(1), DONE), {
    onApproval,
    signal: stopping.signal,
  });
  await assert.rejects(sending, { name: "AbortError" });
});
