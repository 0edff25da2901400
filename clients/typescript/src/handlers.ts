// Answering a waiting send with the caller's functions.
import { answer, approve, deny } from "./answers.js";
import { InvalidArgument } from "./errors.js";
import type { Answer, Pending, Send } from "./generated/schema.js";

type Awaitable<T> = T | PromiseLike<T>;

/** Gets the model's arguments and returns any JSON. If it throws, the model is shown the error's message. */
export type ClientTool = (args: any, call: Pending) => unknown;

export interface Handlers {
  /** The agent's client tools, by name. Each call runs once. */
  clientTools?: Record<string, ClientTool> | undefined;
  /** Decides on a call that needs an approval. Return nothing to leave it waiting. */
  onApproval?: ((call: Pending) => Awaitable<boolean | Answer | null | undefined | void>) | undefined;
  /** Returns the output for the model's question, or an answer such as `deny` makes. Return nothing to leave it waiting. */
  onQuestion?: ((call: Pending) => unknown) | undefined;
}

const RESULTS_KEPT = 1000;

/** The results of a client's latest tool calls. A second reader of a send, or a later one, finds them here. */
export class ToolResults {
  readonly #results = new Map<string, Promise<Answer>>();

  runOnce(tool: ClientTool, call: Pending, send: Send): Promise<Answer> {
    const key = JSON.stringify([send.session_id, send.created_at, call.child_id, call.tool_call_id]);
    const result = this.#results.get(key) ?? run(tool, call);
    this.#results.set(key, result);
    if (this.#results.size > RESULTS_KEPT) this.#results.delete(this.#results.keys().next().value!);
    return result;
  }
}

/** Puts each pending call of one reply to its handler, once. */
export class Answerer {
  /** A call with no answer here has been left waiting, or its answer has been delivered. */
  readonly #decided = new Map<string, Answer | undefined>();

  constructor(
    private readonly handlers: Handlers,
    private readonly results: ToolResults,
  ) {
    const { clientTools = {}, onApproval, onQuestion } = handlers;
    if (typeof clientTools !== "object" || Symbol.iterator in clientTools) {
      throw new InvalidArgument("clientTools must be an object that has each function under its tool's name.");
    }
    if ([onApproval, onQuestion, ...Object.values(clientTools)].some((given) => given && typeof given !== "function")) {
      throw new InvalidArgument("A handler or a client tool must be a function.");
    }
  }

  /** Return the call to answer next. The client's tools come first, since a person may take long. */
  next({ status, pending }: Send): Pending | undefined {
    if (status !== "waiting") return undefined;
    const open = pending.filter((call) => this.#decided.get(keyOf(call)) || !this.#decided.has(keyOf(call)));
    return open.find((call) => this.#toolFor(call)) ?? open.find((call) => this.#isForHandler(call));
  }

  async decide(call: Pending, send: Send): Promise<Answer | undefined> {
    const decision = this.#decided.get(keyOf(call)) ?? (await this.#ask(call, send));
    this.#decided.set(keyOf(call), decision);
    return decision;
  }

  /** Note that the service has taken or refused the answer to a call. */
  close(call: Pending): void {
    this.#decided.set(keyOf(call), undefined);
  }

  async #ask(call: Pending, send: Send): Promise<Answer | undefined> {
    const tool = this.#toolFor(call);
    if (tool) return this.results.runOnce(tool, call, send);
    if (call.kind === "question") {
      const output = await this.handlers.onQuestion?.(call);
      if (output === undefined || output === null) return undefined;
      return (output as Answer).tool_call_id === call.tool_call_id ? (output as Answer) : answer(call, output);
    }
    const decision = await this.handlers.onApproval?.(call);
    if (typeof decision === "boolean") return decision ? approve(call) : deny(call);
    if (decision === undefined || decision === null) return undefined;
    if (decision.tool_call_id === call.tool_call_id) return decision;
    throw new InvalidArgument("onApproval must return true, false, nothing, or what approve or deny makes.");
  }

  #toolFor({ kind, name }: Pending): ClientTool | undefined {
    const { clientTools = {} } = this.handlers;
    return kind === "client_tool" && Object.hasOwn(clientTools, name) ? clientTools[name] : undefined;
  }

  #isForHandler({ kind, name, repeats }: Pending): boolean {
    if (kind === "question") return Boolean(this.handlers.onQuestion);
    // A blanket yes must not repeat a call that may have taken effect, and a hidden call is for an operator.
    return kind === "approval" && Boolean(this.handlers.onApproval) && !repeats && name !== "<private>";
  }
}

/** Identify one wait of a call. A call waits again after it is approved, if it is a client's or a hook changes it. */
export function keyOf(call: Pending): string {
  return JSON.stringify([call.child_id, call.tool_call_id, call.kind, call.arguments]);
}

async function run(tool: ClientTool, call: Pending): Promise<Answer> {
  try {
    return answer(call, sendable(await tool(JSON.parse(call.arguments), call)));
  } catch (error) {
    return answer(call, messageOf(error), { is_error: true });
  }
}

/** Return an output as JSON, or say why it has none. A tool that did its work must not be reported as failed. */
function sendable(output: unknown): unknown {
  try {
    return JSON.parse(JSON.stringify(output, (_, value) => whole(value)) ?? "null");
  } catch (error) {
    return `The tool ran, but its result cannot be sent: ${messageOf(error)}`;
  }
}

/** `JSON.stringify` would write a map or a set as `{}` and NaN as null, and it refuses a bigint. */
function whole(value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) return [...value];
  return typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)) ? String(value) : value;
}

function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
