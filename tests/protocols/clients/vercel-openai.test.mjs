// The Vercel AI SDK's OpenAI provider, with its defaults.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, Output, stepCountIs, streamText, tool } from "ai7";
import { AGENT, API, call, PICK, script, stored } from "./scripted.mjs";

const openai = createOpenAI({ baseURL: API, apiKey: "none" });
const pick = tool({ description: PICK.description, inputSchema: jsonSchema(PICK.parameters), execute: () => "a.txt" });
const TOTAL = jsonSchema({ type: "object", properties: { total: { type: "integer" } }, required: ["total"] });

/** Adds a message and the replies to it to `messages`. Returns the result, with the session that gave it. */
async function turn(generate, model, messages, message, options = {}) {
  messages.push(typeof message === "string" ? { role: "user", content: message } : message);
  const result = await generate({ model, messages: [...messages], stopWhen: stepCountIs(5), ...options });
  messages.push(...(await result.responseMessages));
  return { result, session: (await result.response).headers["everloop-session"] };
}

for (const api of ["responses", "chat"]) {
  for (const generate of [generateText, streamText]) {
    test(`${generate.name} on ${api} holds two turns, with tools and structured output`, async () => {
      const [model, messages] = [openai[api](AGENT), []];
      const text = script(call("add", { a: 40, b: 2 }), call("pick"), { text: "Done." });
      const first = await turn(generate, model, messages, text, { tools: { pick } });
      const output = Output.object({ schema: TOTAL });
      const second = await turn(generate, model, messages, script({ text: '{"total": 42}' }), { output });
      assert.deepEqual([await first.result.text, await second.result.output], ["Done.", { total: 42 }]);
      assert.equal(second.session, first.session);
      assert.deepEqual(await stored(first.session, "tool"), ["42", "a.txt"]);
    });
  }
}

for (const generate of [generateText, streamText]) {
  test(`${generate.name} answers two approvals at once`, async () => {
    const [model, messages] = [openai(AGENT), []];
    const both = { tools: [{ name: "guarded", args: {} }, { name: "guarded", args: {} }] };
    const first = await turn(generate, model, messages, script(both, { text: "Done." }));
    const asked = (await first.result.content).filter((part) => part.type === "tool-approval-request");
    const content = asked.map(({ approvalId }, n) => ({
      type: "tool-approval-response",
      approvalId,
      approved: n === 0,
      providerExecuted: true,
    }));
    const second = await turn(generate, model, messages, { role: "tool", content });
    assert.equal(await second.result.text, "Done.");
    const denials = (await stored(first.session, "tool")).map((text) => text.includes("denied"));
    assert.deepEqual(denials.sort(), [false, true]);
  });
}

for (const api of ["responses", "chat"]) {
  for (const generate of [generateText, streamText]) {
    test(`${generate.name} on ${api} gives a tool's file as a source, and goes on in the same session`, async () => {
      const [model, messages] = [openai[api](AGENT), []];
      const first = await turn(generate, model, messages, script(call("make_report"), { text: "Here." }));
      assert.deepEqual((await first.result.sources).map((source) => source.title), ["report.csv"]);
      assert.equal((await turn(generate, model, messages, "Thanks.")).session, first.session);
    });
  }
}
