// The service under test, and inputs that script its model.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";

export const API = `${process.env.SERVICE}/v1`;
export const AGENT = process.env.AGENT;

export const unique = randomUUID;
export const script = (...steps) => `@@${JSON.stringify(steps)} ${unique()}`;
export const call = (name, args = {}) => ({ tools: [{ name, args }] });

/** For each kind of child, a step that hands it these steps. */
export const DELEGATING = {
  spawn_agent: (...steps) => call("spawn_agent", { task: script(...steps) }),
  run_workflow: (...steps) => call("run_workflow", { spec: { root: { type: "agent" } }, input: script(...steps) }),
};

export const PICK = { description: "Pick a file.", parameters: { type: "object", properties: {} } };

/** A reply that stops after two words until `release`. With `retry`, it then breaks, and the next try says that. */
export function held(text, retry) {
  const name = unique();
  const first = { text, hold: [name, 3] };
  const step = retry ? { text: retry, fail: [{ ...first, cut: 0 }] } : first;
  return { step, release: () => fetch(`${process.env.MODEL}/_release/${name}`, { method: "POST" }) };
}

const chunk = (delta, finish_reason = null) => ({ choices: [{ index: 0, delta, finish_reason }] });

/** A reply that the output cap cuts. */
export const CUT = { raw: [chunk({ content: "Take two" }), chunk({}, "length")] };

export function thinking(reasoning, content) {
  return { raw: [chunk({ reasoning_content: reasoning }), chunk({ content }), chunk({}, "stop")] };
}

export async function native(path, body) {
  const response = await fetch(API + path, body && { method: "POST", body: JSON.stringify(body) });
  assert.ok(response.ok, await response.clone().text());
  return response.json();
}

export async function stored(id, role) {
  const { data } = await native(`/sessions/${id}/messages`);
  return data.filter((message) => message.role === role).map((message) => message.text);
}

export async function until(condition) {
  const deadline = Date.now() + 30_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `this never held: ${condition}`);
    await setTimeout(10);
  }
}
