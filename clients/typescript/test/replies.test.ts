// Following sends and sessions, against the real service.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Draft, SendAborted, SendFailed, Unreachable } from "everloop-client";

import { call, collect, everloop, release, script, sessionWith, stored, unique, unreliable } from "./support.ts";

const TEXT = "🦊 one 𝒳 two 👩‍👩‍👧 é\u2028 \ufeff three\r\n\ndata: 🎉";
const REFUSED = { fail: [{ status: 400, body: { error: { message: "No." } } }], text: "At last." };

test("a reply that breaks after every event gives each event once, and the stored text", async () => {
  const session = await sessionWith({ type: "python", name: "add" });
  const input = script({ text: "Let me 𝒳 add.", ...call("add", { a: 1, b: 2 }) }, { text: TEXT, delay_ms: 20 });
  const [reply, types] = [unreliable().stream(session, input), [] as string[]];
  let deltas = "";
  for await (const event of reply) {
    if (event.type === "text.delta") deltas += event.text;
    else types.push(event.type);
  }
  assert.equal(deltas, (await stored(session, "assistant")).join(""));
  assert.deepEqual([reply.text, reply.send?.output_text, reply.send?.index], [TEXT, TEXT, 1]);
  const all = await collect(everloop.streamSession(session, { follow: false }));
  assert.deepEqual(
    types,
    all.map(({ type }) => type).filter((type) => type !== "text.delta"),
  );
});

test("a tool's progress arrives once, however often the stream breaks", async () => {
  const session = await sessionWith({ type: "python", name: "count_up" });
  const events = await collect(unreliable().stream(session, script(call("count_up"), { text: "Done." })));
  assert.deepEqual(
    events.flatMap((event) => (event.type === "tool.progress" ? [event.data] : [])),
    [{ done: 1 }, { done: 2 }],
  );
});

test("only a caller who can be told of a provider's outage waits it out", async () => {
  const asked: unknown[] = [];
  async function recording(url: string, init: RequestInit) {
    asked.push(JSON.parse(await new Response(init.body).text()).on_outage);
    return fetch(url, init);
  }
  const [session, client] = [await everloop.createSession(), everloop.withOptions({ fetch: recording })];
  await client.send(session, "Hello");
  await client.send(session, "Hello", { on_outage: "wait" });
  await client.stream(session, "Hello").wait();
  assert.deepEqual(asked, ["fail", "wait", undefined]);
});

test("the text and reasoning of an attempt that fails are taken back", async () => {
  const [session, name] = [await everloop.createSession(), unique()];
  const reply = everloop.stream(
    session,
    script({ text: "Do not.", fail: [{ text: "Take two now", hold: [name, 3], cut: 0 }] }),
  );
  const texts = [];
  for await (const text of reply.texts()) if (texts.push(text) && text.includes("two")) await release(name);
  assert.ok(texts.slice(texts.indexOf("")).every((text) => "Do not.".startsWith(text)));
  assert.deepEqual([texts.includes(""), texts.at(-1)], [true, "Do not."]);

  const chunk = (delta: object, finish_reason?: string) => ({ choices: [{ index: 0, delta, finish_reason }] });
  const raw = [chunk({ reasoning_content: "Hm." }), chunk({ content: "Yes." }), chunk({}, "stop")];
  const thoughtful = everloop.stream(session, script({ raw, fail: [{ raw: [chunk({ reasoning_content: "Lost" })] }] }));
  for await (const _ of thoughtful) assert.ok(["", "Lost", "Hm."].includes(thoughtful.reasoning));
  assert.deepEqual([thoughtful.reasoning, thoughtful.text], ["Hm.", "Yes."]);
});

test("a failed send throws however it is read, and can be resumed", async () => {
  const [session, input, idempotencyKey] = [await everloop.createSession(), script(REFUSED), unique()];
  const reply = everloop.stream(session, input, { idempotencyKey, on_outage: "fail" });
  await assert.rejects(collect(reply.texts()), SendFailed);
  await assert.rejects(reply.wait(), { code: "invalid_request", retryable: false });
  await assert.rejects(everloop.send(session, input, { idempotencyKey }), SendFailed);
  await assert.rejects(everloop.streamSend(session, 1).wait(), SendFailed);
  await assert.rejects(everloop.streamSend(session, 1, { after: reply.cursor }).wait(), SendFailed);
  assert.equal((await unreliable().resume(session)).output_text, "At last.");
});

test("an aborted send throws, with the text that was kept", async () => {
  const session = await everloop.createSession();
  const reply = everloop.stream(session, script({ text: "Never quite done.", hold: [unique(), 3] }));
  for await (const text of reply.texts()) if (text.includes("quite")) break;
  await everloop.abort(session, { reason: "Stop." });
  await assert.rejects(reply.wait(), (error) => error instanceof SendAborted && error.send.abort_reason === "Stop.");
  assert.deepEqual([reply.text], await stored(session, "assistant"));
});

test("a signal stops the reading and not the send", async () => {
  const [session, name, stopping] = [await everloop.createSession(), unique(), new AbortController()];
  const reply = everloop.stream(session, script({ text: "One two three.", hold: [name, 3] }), {
    signal: stopping.signal,
  });
  await assert.rejects(
    async () => {
      for await (const text of reply.texts()) if (text.includes("two")) setTimeout(() => stopping.abort());
    },
    { name: "AbortError" },
  );
  await release(name);
  assert.equal((await everloop.streamSend(session, 1).wait()).output_text, "One two three.");
  await assert.rejects(everloop.send(session, "Unsent", { signal: stopping.signal }), { name: "AbortError" });
  assert.equal((await stored(session, "user")).length, 1);
});

test("after the patience runs out, the same reply carries on and sends nothing twice", async () => {
  const session = await everloop.createSession();
  const reply = unreliable({ patienceSeconds: 0 }).stream(session, script({ text: "Once." }));
  let failures = 0;
  while (!(await reply.wait().catch((error) => assert.ok(error instanceof Unreachable && error.idempotencyKey))))
    failures++;
  assert.ok(failures > 1);
  assert.deepEqual([reply.text, await stored(session, "assistant")], ["Once.", ["Once."]]);
});

test("a second loop cannot read a reply at the same time", async () => {
  const reply = everloop.stream(await everloop.createSession(), "Hello");
  const first = reply.wait();
  await assert.rejects(reply.wait(), /already being read/);
  assert.equal((await first).status, "completed");
});

test("a stream from now misses nothing that happens before its first rejoin", async () => {
  const session = await everloop.createSession();
  await everloop.send(session, script({ text: "Earlier." }));
  let hasFailed = false;
  async function failingOnce(url: string, init: RequestInit) {
    if (hasFailed || !url.includes("/events")) return fetch(url, init);
    hasFailed = true;
    await everloop.send(session, script({ text: "Meanwhile." }));
    throw new TypeError("fetch failed");
  }
  const draft = new Draft();
  const events = everloop.withOptions({ fetch: failingOnce }).streamSession(session, { after: "now", follow: false });
  for await (const event of events) assert.equal((draft.apply(event), event.send_index), 2);
  assert.deepEqual([draft.text, draft.isStored], ["Meanwhile.", true]);
});

test("the stream of a session that is deleted throws", async () => {
  const session = await everloop.createSession();
  await everloop.send(session, "Hello", { background: true });
  await assert.rejects(
    async () => {
      for await (const { type } of everloop.streamSession(session))
        if (type === "send.completed") await everloop.deleteSession(session);
    },
    { code: "session_not_found" },
  );
});

test("a user's stream keeps a list, however often it breaks", async () => {
  const user = `a/${unique()}`;
  const [kept, gone] = [await everloop.createSession({ user }), await everloop.createSession({ user })];
  const page = await everloop.listSessions({ user }).page();
  await everloop.send(kept, "Hello");
  await everloop.deleteSession(gone);
  const unread = new Map(page.data.map((session) => [session.id, session.unread]));
  const events = await collect(unreliable().streamUser(user, { after: page.event_cursor, follow: false }));
  for (const event of events) {
    if (event.type === "session.deleted") unread.delete(event.session_id);
    else if (event.type === "session.updated") unread.set(event.session_id, event.session.unread);
  }
  assert.deepEqual([...unread], [[kept.id, 1]]);
  assert.deepEqual(events, await collect(everloop.streamUser(user, { after: page.event_cursor, follow: false })));
  assert.deepEqual(await collect(everloop.streamUser(user, { after: "now", follow: false })), []);
});
