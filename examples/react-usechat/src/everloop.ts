// What `useChat` leaves to the app: history, a real stop, and hearing of replies that nobody here asked for.
import { DefaultChatTransport, isToolUIPart, type UIMessage } from "ai";
import { Everloop, type Send, type SessionEvent } from "everloop-client";

const AGENT = import.meta.env.VITE_EVERLOOP_AGENT ?? "default";

const everloop = new Everloop({ url: import.meta.env.VITE_EVERLOOP_URL });
const patient = everloop.withOptions({ patienceSeconds: Infinity });

/** How each call ended, by its id. A UI message cannot tell a denied call from one that failed or was interrupted. */
export type Outcomes = Record<string, string | null>;
export type History = { messages: UIMessage[]; outcomes: Outcomes; cursor: string; hasEarlier: boolean };
export type Opened = History & { id: string; send: Send | undefined };

export const transport = new DefaultChatTransport({ api: `${everloop.url}/v1/ai-sdk/${AGENT}?sdk=7` });

/** Open the chat with this id, or a new one if the id is empty. */
export async function openChat(id: string, onRetry: (error: Error) => void): Promise<Opened> {
  const client = patient.withOptions({ onRetry });
  id ||= (await client.createSession({ agent: AGENT })).id;
  const history = await loadHistory(id, 1, client);
  for await (const send of client.listSessionSends(id, { order: "desc" })) {
    if (send.started_at) return { ...history, id, send };
  }
  return { ...history, id, send: undefined };
}

/** Load a chat's newest pages. Each holds up to 100 sends. */
export async function loadHistory(id: string, pages: number, client = patient): Promise<History> {
  const newest = await client.listUiMessages(AGENT, id, { order: "desc" }).page();
  let { data, next_cursor: cursor } = newest;
  for (let loaded = 1; cursor && loaded < pages; loaded++) {
    const page = await client.listUiMessages(AGENT, id, { order: "desc", cursor }).page();
    [data, cursor] = [data.concat(page.data), page.next_cursor];
  }
  const messages = data.reverse() as UIMessage[];
  const outcomes = await loadOutcomes(id, messages, client);
  return { messages, outcomes, cursor: newest.event_cursor, hasEarlier: Boolean(cursor) };
}

/** Read the stored results back to the oldest call in these messages. */
async function loadOutcomes(id: string, messages: UIMessage[], client: Everloop): Promise<Outcomes> {
  const calls = messages.flatMap((message) => message.parts).filter(isToolUIPart);
  const wanted = new Set(calls.filter((call) => call.state.startsWith("output-")).map((call) => call.toolCallId));
  const outcomes: Outcomes = {};
  for await (const { tool_call_id, outcome } of client.listMessages(id, { order: "desc" })) {
    if (tool_call_id) {
      outcomes[tool_call_id] = outcome;
      wanted.delete(tool_call_id);
    }
    if (!wanted.size) break;
  }
  return outcomes;
}

/** The reply's stream then ends by itself, with the text that was kept. */
export async function abort(id: string): Promise<void> {
  await everloop.abort(id);
}

type Listener = {
  onEvent(event: SessionEvent): void;
  onLost(error: Error): void;
  onBack(): void;
  onError(error: Error): void;
};

/** Report the session's events, and each change of the connection. Return the function that stops listening. */
export function watch(id: string, after: string, listener: Listener): () => void {
  const listening = new AbortController();
  const { signal } = listening;
  let isLost = false;
  const client = patient.withOptions({
    onRetry(error) {
      isLost = true;
      listener.onLost(error);
    },
    async fetch(url, init) {
      const response = await fetch(url, init);
      if (isLost && response.status < 500) {
        isLost = false;
        listener.onBack();
      }
      return response;
    },
  });
  async function listen() {
    for await (const event of client.streamSession(id, { after, signal })) listener.onEvent(event);
  }
  listen().catch((error) => {
    // A cursor is refused if the session was deleted, and another has its id.
    if (error.code === "invalid_cursor") location.reload();
    else if (!signal.aborted) listener.onError(error);
  });
  return () => listening.abort();
}
