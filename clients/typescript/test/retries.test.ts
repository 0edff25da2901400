// What the client does when the network, a proxy or a later release answers. A small server plays each of them.
import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { inspect } from "node:util";

import { Everloop, InvalidArgument, RateLimited, ServerError, Unauthorized, Unreachable } from "everloop-client";

import { collect, serving, type Step } from "./support.ts";

const json =
  (body: object, status = 200, headers = {}): Step =>
  (response) =>
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
const problem = (status: number, code: string, headers = {}) => json({ status, code, detail: "No." }, status, headers);
const page =
  (status: number, headers = {}): Step =>
  (response) =>
    response.writeHead(status, headers).end("<html>");
const drop: Step = (response) => response.destroy();
const silence: Step = () => {};
const cutShort: Step = (response) => response.writeHead(200).write('{"id":', () => response.destroy());
const stalled: Step = (response) => response.writeHead(200).write('{"id":');

const frames = (...events: [string, object][]) =>
  events.map(([id, data]) => `id: ${id}\ndata: ${JSON.stringify(data)}\n\n`).join("");
const open =
  (text: string): Step =>
  (response) =>
    response.writeHead(200, { "content-type": "text/event-stream" }).write(text);
const closed =
  (text: string): Step =>
  (response) => (open(text)(response), response.end());
const SEND = { session_id: "s", index: 1, pending: [], output_text: "Hi there" };
const STARTED = { type: "send.started", send: { ...SEND, status: "running" } };
const COMPLETED = { type: "send.completed", send: { ...SEND, status: "completed", ended_at: "2026" } };
const delta = (text: string) => ({ type: "text.delta", text });

test("each failure that may pass is retried under one key", async (t) => {
  for (const failure of [
    drop,
    silence,
    cutShort,
    stalled,
    page(502),
    page(504),
    problem(503, "database_unavailable"),
  ]) {
    const { url, requests } = await serving(t, failure, json({ id: "s" }));
    assert.equal((await new Everloop({ url, timeoutSeconds: 0.3 }).createSession()).id, "s");
    const keys = new Set(requests.map(({ headers }) => headers["idempotency-key"]));
    assert.ok(keys.size === 1 && !keys.has(undefined));
  }
});

test("a refusal, a fault of the service and a health check are not retried", async (t) => {
  for (const [status, code] of [
    [409, "session_busy"],
    [401, "unauthorized"],
    [500, "internal"],
    [502, "server"],
  ] as const) {
    const { url, requests } = await serving(t, problem(status, code));
    await assert.rejects(new Everloop({ url }).send("s", "Hello"), { status, code });
    assert.equal(requests.length, 1);
  }
  await assert.rejects(new Everloop(await serving(t, problem(503, "not_ready"))).checkReady(), ServerError);
});

test("Retry-After is waited for, unless it is beyond the patience", async (t) => {
  const delays: number[] = [];
  const tomorrow = new Date(Date.now() + 86_400_000).toUTCString();
  const limited = (after: string) => problem(429, "rate_limited", { "retry-after": after });
  const { url, requests } = await serving(t, limited("1"), limited("3600"), limited(tomorrow));
  const everloop = new Everloop({ url, onRetry: (_, delay) => delays.push(delay) });
  await assert.rejects(everloop.getSession("s"), (error) => error instanceof RateLimited && error.retryAfter === 3600);
  await assert.rejects(everloop.getSession("s"), RateLimited);
  assert.deepEqual([requests.length, delays.length, delays[0]! >= 1], [3, 1, true]);
});

test("the patience runs out, and the error has the key", async (t) => {
  for (const failure of [drop, page(502), closed(""), open("")]) {
    const { url, requests } = await serving(t, failure);
    const everloop = new Everloop({ url, patienceSeconds: 0.3, streamTimeoutSeconds: 0.2 });
    const error = await everloop.send("s", "Hello").catch((thrown: unknown) => thrown);
    assert.ok((error instanceof Unreachable || error instanceof ServerError) && requests.length < 8);
    assert.equal(error.idempotencyKey, requests[0]!.headers["idempotency-key"]);
  }
});

test("a program that sets no onRetry is told once why it waits", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  await new Everloop(await serving(t, drop, drop, drop, drop, json({}))).getSession("s");
  assert.match(warn.mock.calls.map((call) => call.arguments).join("\n"), /^The connection to .* failed \(.+\)\. .*$/);
});

test("a redirect or another site's page is never a success", async (t) => {
  for (const other of [page(301, { location: "/v1/sessions" }), page(200), page(404)]) {
    const { url, requests } = await serving(t, other, other, json({ data: [] }));
    await assert.rejects(new Everloop({ url }).createSession(), { name: "ApiError", code: "unexpected_response" });
    await assert.rejects(new Everloop({ url }).send("s", "Hello"), { code: "unexpected_response" });
    assert.equal(requests.length, 2);
  }
});

test("a stream that falls silent or closes early is rejoined from its last whole event", async (t) => {
  const { url, requests } = await serving(
    t,
    open(`${frames(["1", STARTED], ["2", delta("Hi")])}id: 3\ndata: {"ty`),
    closed(": ping\n\n"),
    closed(frames(["3", delta(" there")], ["4", COMPLETED])),
  );
  const reply = new Everloop({ url: `${url}/mounted/v1/`, streamTimeoutSeconds: 2 }).stream("s", "Hello");
  assert.deepEqual(await collect(reply.texts()), ["Hi", "Hi there"]);
  const rejoin = "/mounted/v1/sessions/s/sends/1/events?after=2";
  assert.deepEqual(
    requests.map((request) => request.url),
    ["/mounted/v1/sessions/s/sends", rejoin, rejoin],
  );
});

test("a stream that closes cleanly is not taken to have caught up", async (t) => {
  const server = await serving(t, closed(frames(["1", STARTED])), closed(frames(["2", COMPLETED])), closed(""));
  assert.equal((await collect(new Everloop(server).streamSession("s", { follow: false }))).length, 2);
});

test("the events and fields of a later release do no harm", async (t) => {
  const novel = { type: "send.snoozed", send_index: 1, send: "a string", text: "not the reply" };
  const server = await serving(t, closed(frames(["1", STARTED], ["2", novel], ["3", { ...COMPLETED, mood: "good" }])));
  const reply = new Everloop(server).stream("s", "Hello");
  const events = await collect(reply);
  assert.deepEqual(events[1], { type: "unknown", send_index: 1, data: novel, cursor: "2" });
  assert.deepEqual([events.length, reply.text], [3, "Hi there"]);

  const expired = await serving(t, page(204), json({ ...SEND, status: "expired", ended_at: "2026" }));
  await assert.rejects(new Everloop(expired).streamSend("s", 1).wait(), { name: "SendFailed", code: "expired" });
});

test("a token is kept through retries, and refreshed once when it is refused", async (t) => {
  const refused = problem(401, "unauthorized");
  const { url, requests } = await serving(t, drop, refused, json({}), refused);
  const asked: boolean[] = [];
  const everloop = new Everloop({ url, apiKey: async ({ refresh }) => `t${asked.push(refresh)}` });
  await everloop.getSession("s");
  await assert.rejects(everloop.getSession("s"), Unauthorized);
  assert.deepEqual(asked, [false, true, false, true]);
  assert.deepEqual(
    requests.map(({ headers }) => headers.authorization?.slice(7)),
    ["t1", "t1", "t2", "t3", "t4"],
  );
});

test("the environment's key is not sent in place of a missing token, and no key is ever printed", async (t) => {
  const { url, requests } = await serving(t, json({}));
  process.env.EVERLOOP_API_KEY = "hush";
  t.after(() => delete process.env.EVERLOOP_API_KEY);
  const operator = new Everloop({ url, tenant: "acme" });
  for (const client of [
    operator,
    new Everloop({ url, apiKey: undefined }),
    operator.withOptions({ apiKey: undefined }),
  ]) {
    await client.getSession("s");
  }
  assert.deepEqual(
    requests.map(({ headers }) => headers.authorization),
    ["Bearer hush", undefined, undefined],
  );
  assert.equal(requests[0]!.headers["everloop-tenant"], "acme");
  const error = await operator
    .withOptions({ apiKey: "hush\nhush" })
    .getSession("s")
    .catch((thrown) => thrown);
  assert.ok(error instanceof InvalidArgument);
  assert.doesNotMatch(
    inspect([operator, operator.stream("s", "Hi"), operator.listAgents(), error], { depth: 9 }),
    /hush/,
  );
});

test("a signal ends a request or a wait for a retry, and keeps no listener", async (t) => {
  for (const step of [silence, problem(503, "session_locked", { "retry-after": "100" })]) {
    const signal = AbortSignal.timeout(200);
    await assert.rejects(new Everloop(await serving(t, step)).getSession("s", { signal }), { name: "TimeoutError" });
  }
  const { signal } = new AbortController();
  const everloop = new Everloop(await serving(t, drop, json({}), page(502), closed(frames(["1", COMPLETED]))));
  await everloop.getSession("s", { signal });
  await everloop.send("s", "Hello", { signal });
  assert.equal(getEventListeners(signal, "abort").length, 0);
});

test("options that could never work are refused at once", () => {
  for (const url of ["localhost:8000", "", "/agents", "http://ann:secret@localhost", "http://localhost?x", "http://"]) {
    assert.throws(() => new Everloop({ url }), InvalidArgument);
  }
  assert.throws(() => new Everloop({ patienceSeconds: NaN }), InvalidArgument);
});
