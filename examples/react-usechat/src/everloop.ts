// What `useChat` leaves to the app: history, a real stop, and hearing of replies that nobody here asked for.
import { DefaultChatTransport, type UIMessage } from "ai";
import { ApiError, Everloop } from "everloop-client";

const AGENT = import.meta.env.VITE_EVERLOOP_AGENT ?? "default";

const everloop = new Everloop({ url: import.meta.env.VITE_EVERLOOP_URL });

export type History = { messages: UIMessage[]; cursor: string };

export const transport = new DefaultChatTransport({ api: `${everloop.url}/v1/ai-sdk/${AGENT}?sdk=7` });

export async function openChat(id: string): Promise<History> {
  try {
    // The page is blank until this ends, so a wrong address is reported soon.
    await everloop.withOptions({ patienceSeconds: 3 }).createSession({ id, agent: AGENT });
  } catch (error) {
    if (!(error instanceof ApiError && error.code === "session_exists")) throw error;
  }
  return loadHistory(id);
}

export async function loadHistory(id: string): Promise<History> {
  const page = await everloop.listUiMessages(AGENT, id, { order: "desc" }).page();
  return { messages: page.data.reverse() as UIMessage[], cursor: page.event_cursor };
}

/** The reply's stream then ends by itself, with the text that was kept. */
export async function abort(id: string): Promise<void> {
  await everloop.abort(id);
}

/** Calls back whenever a send changes its status. Gives the function that stops listening. */
export function watch(id: string, after: string, onChange: () => void, onError: (error: Error) => void): () => void {
  const listening = new AbortController();
  const { signal } = listening;
  async function listen() {
    for await (const event of everloop
      .withOptions({ patienceSeconds: Infinity })
      .streamSession(id, { after, signal })) {
      if (event.type.startsWith("send.")) onChange();
    }
  }
  listen().catch((error) => signal.aborted || onError(error));
  return () => listening.abort();
}
