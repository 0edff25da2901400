// Making the answers to pending calls.
import type { Answer, Pending } from "./generated/schema.js";

/** A pending call, or its `tool_call_id`. */
type Called = string | Pick<Pending, "tool_call_id">;

/** Let a call run. `arguments` replaces all of its arguments, and `remember` approves later calls too. */
export function approve(call: Called, options?: Pick<Answer, "arguments" | "remember">): Answer {
  return { ...options, tool_call_id: idOf(call), approve: true };
}

/** Refuse a call, or decline a question. The model is shown the reason. */
export function deny(call: Called, reason?: string): Answer {
  return { tool_call_id: idOf(call), approve: false, reason: reason ?? null };
}

/** Give the result of a client tool, a question or an interrupted call. */
export function answer(call: Called, output: unknown, options?: Pick<Answer, "is_error">): Answer {
  return { ...options, tool_call_id: idOf(call), output: output ?? null };
}

/** Run an interrupted call again, although it may already have taken effect. */
export function rerun({ tool_call_id, interruption }: Pick<Pending, "tool_call_id" | "interruption">): Answer {
  return { tool_call_id, rerun: true, interruption };
}

function idOf(call: Called): string {
  return typeof call === "string" ? call : call.tool_call_id;
}
