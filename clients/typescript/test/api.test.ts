// The generated methods, against the real service.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Everloop, InvalidArgument, InvalidRequest, NotFound, PreconditionFailed, SendFailed } from "everloop-client";

import { call, collect, everloop, script, sessionWith, stored, unique, unreliable } from "./support.ts";

test("a change whose response is lost is made once", async () => {
  const [client, user] = [unreliable(), unique()];
  const session = await client.createSession({ user });
  await client.createTimer(session, { input: "Later.", delay_seconds: 3600 });
  assert.equal((await everloop.listTimers(session).all()).length, 1);
  assert.deepEqual(
    (await everloop.listSessions({ user }).all()).map(({ id }) => id),
    [session.id],
  );
  assert.equal(await client.deleteSession(session), undefined);
});

test("a key of the caller's own makes a second call a repeat", async () => {
  const [session, idempotencyKey] = [await everloop.createSession(), unique()];
  const first = await everloop.send(session, "Hello", { idempotencyKey });
  const second = await new Everloop().send(session, "Hello", { idempotencyKey });
  assert.deepEqual([second.index, second.output_text], [1, first.output_text]);
});

test("a list is read across its pages, and limit caps the total", async () => {
  const session = await everloop.createSession();
  const texts = Array.from({ length: 1010 }, (_, n) => `m${n}`);
  const messages = texts.map((content, n) => ({ role: n % 202 ? ("assistant" as const) : ("user" as const), content }));
  await everloop.addMessages(session, { messages: messages.slice(0, 606) });
  await everloop.addMessages(session, { messages: messages.slice(606) });
  const listed = async (options = {}) => (await everloop.listMessages(session, options).all()).map(({ text }) => text);
  assert.deepEqual(await listed(), texts);
  assert.deepEqual(await listed({ limit: 1003, order: "desc" }), texts.toReversed().slice(0, 1003));
  const { next_cursor: cursor } = await everloop.listMessages(session, { limit: 2 }).page();
  assert.deepEqual(await listed({ cursor, limit: 2 }), ["m2", "m3"]);
});

test("a list whose limit counts sends ends at that limit", async () => {
  const session = await everloop.createSession();
  for (const input of ["One", "Two"]) await everloop.send(session, input);
  assert.equal((await everloop.listUiMessages("default", session, { limit: 1 }).all()).length, 2);
});

test("a change from an old copy is refused, and the retry of one from a new copy is not", async () => {
  const [name, client] = [unique(), unreliable()];
  const { etag } = await client.putAgent(name, { instructions: "One" }, { ifNoneMatch: "*" });
  await client.putAgent(name, { instructions: "Two" }, { ifMatch: etag });
  for (const conditions of [{ ifMatch: etag }, { ifNoneMatch: "*" }]) {
    await assert.rejects(everloop.putAgent(name, { instructions: "Three" }, conditions), PreconditionFailed);
  }
  await assert.rejects(everloop.deleteAgent(name, { ifMatch: etag }), PreconditionFailed);
  assert.equal((await everloop.getAgent(name)).spec.instructions, "Two");
});

test("an error has the problem's class, code and fields", async () => {
  await assert.rejects(everloop.getSession("nobody"), NotFound);
  await assert.rejects(everloop.getSession("nobody"), { status: 404, code: "session_not_found" });
  const error = await everloop.createSession({ titel: "x" } as never).catch((thrown: unknown) => thrown);
  assert.ok(error instanceof InvalidRequest);
  assert.deepEqual(error.problem.errors, [{ field: "titel", message: "unknown field" }]);
  await assert.rejects(everloop.listSessions({ usr: "ann" } as never).all(), InvalidRequest);
});

test("an id stays text, or is refused before anything is sent", async () => {
  for (const user of ["a/b", "a?b=c#d", "100% é 🦊", "a%2Fb", "../x", "a+b &c", "a\\b", "$&", "a/budget"]) {
    const session = await everloop.createSession({ user });
    assert.ok((await everloop.listSessions({ user }).all()).some(({ id }) => id === session.id));
    await everloop.deleteUser(user);
    await assert.rejects(everloop.getSession(session), NotFound, user);
  }
  const { id } = await everloop.createSession();
  await assert.rejects(everloop.getSession(`${id}?x`), { code: "session_not_found" });
  const offline = everloop.withOptions({ fetch: () => assert.fail(), patienceSeconds: 0 });
  for (const bad of ["", ".", "..", `${id}/sends`, `${id}/`, "\ud800", undefined as never, {} as never]) {
    await assert.rejects(offline.getSession(bad), InvalidArgument);
    await assert.rejects(offline.forgetApproval(id, bad), InvalidArgument);
  }
});

test("a file goes up once in any form, and comes down the same", async () => {
  const [session, bytes] = [await everloop.createSession(), Uint8Array.of(0, 255, 128, 10)];
  const forms = [new File([bytes], "é ü.bin"), bytes, bytes.buffer, Buffer.from([9, ...bytes]).subarray(1)];
  for (const form of forms) {
    const file = await unreliable().uploadFile(session, form, form instanceof File ? {} : { filename: "é ü.bin" });
    assert.equal(file.filename, "é ü.bin");
    assert.deepEqual(new Uint8Array(await (await everloop.downloadFile(session, file)).arrayBuffer()), bytes);
  }
  await assert.rejects(everloop.uploadFile(session, new ReadableStream() as never), InvalidArgument);
});

test("an export can be imported", async () => {
  const session = await everloop.createSession();
  await everloop.send(session, script({ text: "Kept." }));
  const copy = await everloop.importSession(await everloop.exportSession(session), { id: unique() });
  assert.deepEqual(await stored(copy, "assistant"), ["Kept."]);
});

test("text and a chat protocol's response are returned as they are", async () => {
  assert.match(await everloop.getMetrics(), /# HELP/);
  const messages = [{ role: "user" as const, content: script({ text: "Hi." }) }];
  const response = await everloop.createChatCompletion({ model: "default", messages, stream: true });
  assert.match(await response.text(), /Hi\.[^]*\[DONE\]/);
});

test("a workflow run is followed to its end", async () => {
  const run = await everloop.createRun({ spec: { root: { type: "agent" } }, input: script({ text: "Done." }) });
  const types = (await collect(unreliable().streamRun(run))).map(({ type }) => type);
  assert.deepEqual(types.filter((type) => type !== "message.created").slice(-3), [
    "child.started",
    "child.ended",
    "send.completed",
  ]);
  assert.deepEqual(await collect(everloop.streamRun(run, { after: "now" })), []);
});

test("a stored workflow is run by name, and its stream throws if the run fails", async () => {
  const workflow = unique();
  await everloop.putWorkflow(workflow, { root: { type: "agent" } });
  assert.equal((await everloop.listWorkflowVersions(workflow).all()).length, 1);
  const run = await everloop.createRun({ workflow, input: script({ fail: [{ status: 400, body: {} }] }) });
  await assert.rejects(collect(everloop.streamRun(run)), SendFailed);
  await assert.rejects(everloop.getWorkflow("runs"), InvalidArgument);
});

test("a file of a send is downloaded, with the key or by a link", async () => {
  const session = await sessionWith({ type: "python", name: "make_report" });
  const { files } = await everloop.send(session, script(call("make_report"), { text: "Here." }));
  const { url } = await everloop.getFileLink(session, files[0]!);
  for (const content of [await everloop.download(files[0]!), await fetch(url)]) {
    assert.equal(await content.text(), "item,price\ntea,3\n");
  }
});
