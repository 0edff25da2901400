import assert from "node:assert/strict";
import { test } from "node:test";

import OpenAI from "openai";

import { AGENT, API, DELEGATING, PICK, call, held, script, stored, thinking, unique } from "./scripted.mjs";

const client = new OpenAI({ baseURL: API, apiKey: "none" });

test("the SDK's tool runner runs its own tool, and never sees the server's", async () => {
  const content = script(call("add", { a: 1, b: 2 }), call("pick"), { text: "Done." });
  const tools = [{ type: "function", function: { name: "pick", ...PICK, function: () => "a.txt" } }];
  const runner = client.chat.completions.runTools({ model: AGENT, messages: [{ role: "user", content }], tools, stream: true });
  assert.equal(await runner.finalContent(), "Done.");
  assert.deepEqual(runner.messages.flatMap((m) => m.tool_calls ?? []).map((c) => c.function.name), ["pick"]);
});

function retriedAs(retry) {
  const { step, release } = held("One two three.", retry);
  const stream = client.chat.completions.stream({ model: AGENT, messages: [{ role: "user", content: script(step) }] });
  stream.on("content", (_, sofar) => sofar === "One two " && release());
  return stream.finalContent();
}

test("a retry goes unnoticed if it repeats the text, and is an error if it does not", async () => {
  assert.equal(await retriedAs("One two three."), "One two three.");
  await assert.rejects(retriedAs("One more time."), { code: "reply_retracted" });
});

test("responses carry a server tool, a function, an approval and reasoning", async () => {
  const conversation = unique();
  const tools = [{ type: "function", name: "pick", ...PICK }];
  const respond = async (input) => (await client.responses.stream({ model: AGENT, conversation, input, tools }).finalResponse()).output;

  const [added, picking] = await respond(script(call("add", { a: 1, b: 2 }), call("pick"), call("guarded"), thinking("Hm.", "Done.")));
  assert.deepEqual([added.type, added.output, picking.type], ["mcp_call", "3", "function_call"]);
  const [asking] = await respond([{ type: "function_call_output", call_id: picking.call_id, output: "a.txt" }]);
  assert.deepEqual([asking.type, asking.name], ["mcp_approval_request", "guarded"]);
  const last = await respond([{ type: "mcp_approval_response", approval_request_id: asking.id, approve: true }]);
  assert.deepEqual(last.map((item) => item.output ?? item.content[0].text), ["done", "Hm.", "Done."]);
  assert.deepEqual(await stored(conversation, "tool"), ["3", "a.txt", "done"]);
});

test("a sub-agent's approval is a response's, and answering it twice gets the reply twice", async () => {
  const conversation = unique();
  const respond = (input) => client.responses.stream({ model: AGENT, conversation, input }).finalResponse();
  const { output } = await respond(script(DELEGATING.spawn_agent(call("guarded"), { text: "Did it." }), { text: "Done." }));
  const answer = [{ type: "mcp_approval_response", approval_request_id: output.at(-1).id, approve: true }];
  for (const last of [await respond(answer), await respond(answer)]) {
    assert.deepEqual(last.output.map((item) => item.output ?? item.content[0].text), ["Did it.", "Done."]);
  }
});
