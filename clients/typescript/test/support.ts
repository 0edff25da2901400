// The service under test, inputs that script its model, and ways to make the network fail.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";

import { Everloop, type ClientOptions } from "everloop-client";
import type { AgentSpecInput } from "everloop-client/types";

export const everloop = new Everloop();

export const unique = (): string => randomUUID();
export const script = (...steps: object[]) => `@@${JSON.stringify(steps)} ${unique()}`;
export const call = (name: string, args = {}) => ({ tools: [{ name, args }] });
export const release = (name: string) => fetch(`${process.env.MODEL}/_release/${name}`, { method: "POST" });
export const sessionWith = (...tools: NonNullable<AgentSpecInput["tools"]>) =>
  everloop.createSession({ agent: { tools } });

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

export async function stored(session: { id: string }, role: string): Promise<string[]> {
  const messages = await everloop.listMessages(session).all();
  return messages.filter((message) => message.role === role).map((message) => message.text);
}

/** A client on a bad network. The first response to each change is lost, and each stream breaks inside its second frame. */
export function unreliable(options: ClientOptions = {}): Everloop {
  const attempts = new Map<string | null, number>();
  async function lossy(url: string, init: RequestInit): Promise<Response> {
    const response = await fetch(url, init);
    const key = new Headers(init.headers).get("idempotency-key");
    const attempt = attempts.set(key, (attempts.get(key) ?? 0) + 1).get(key)!;
    if (key && attempt === 1) throw new TypeError("fetch failed");
    if (!response.headers.get("content-type")?.startsWith("text/event-stream")) return response;
    // A repeated POST begins at its first frame again, so each gets one frame further.
    return new Response(ReadableStream.from(breakAfter(key ? attempt - 1 : 1, response)), response);
  }
  return everloop.withOptions({ fetch: lossy, ...options });
}

/** Yield a stream's first frames a byte at a time, which splits every character that can be split. */
async function* breakAfter(frames: number, response: Response): AsyncGenerator<Uint8Array> {
  let [previous, beyond] = [0, 0];
  for await (const chunk of response.body!) {
    for (const byte of chunk) {
      if (frames === 0 && ++beyond > 40) throw new TypeError("terminated");
      yield Uint8Array.of(byte);
      if (frames && byte === 10 && previous === 10) frames--;
      previous = byte;
    }
  }
}

export type Step = (response: ServerResponse) => unknown;

/** Start a server that answers each request with the next step, and all later ones with the last. */
export async function serving(t: TestContext, ...steps: Step[]) {
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => (steps[requests.push(request) - 1] ?? steps.at(-1)!)(response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { requests, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}
