// What `useChat` leaves to the app: history, a real stop, and hearing of replies that nobody here asked for.
import { DefaultChatTransport, type UIMessage } from "ai";

const API = `${import.meta.env.VITE_EVERLOOP_URL ?? "http://127.0.0.1:8000"}/v1`;
const AGENT = import.meta.env.VITE_EVERLOOP_AGENT ?? "default";

export type History = { messages: UIMessage[]; cursor: string };

export const transport = new DefaultChatTransport({ api: `${API}/ai-sdk/${AGENT}?sdk=7` });

export async function openChat(id: string): Promise<History> {
  const created = await fetch(`${API}/sessions`, { method: "POST", body: JSON.stringify({ id, agent: AGENT }) });
  const existed = created.status === 409;
  if (!existed) await read(created);
  return loadHistory(id);
}

export async function loadHistory(id: string): Promise<History> {
  const page = await read(await fetch(`${API}/ai-sdk/${AGENT}/${id}/messages?order=desc`));
  return { messages: page.data.reverse(), cursor: page.event_cursor };
}

/** The reply's stream then ends by itself, with the text that was kept. */
export async function abort(id: string): Promise<void> {
  await read(await fetch(`${API}/sessions/${id}/abort`, { method: "POST" }));
}

/** Calls back whenever a send starts or ends. Gives the function that stops listening. */
export function watch(id: string, cursor: string, onChange: () => void): () => void {
  const events = new EventSource(`${API}/sessions/${id}/events?after=${cursor}`);
  for (const change of ["started", "resumed", "waiting", "completed", "failed", "aborted"]) {
    events.addEventListener(`send.${change}`, onChange);
  }
  return () => events.close();
}

async function read(response: Response) {
  const body = await response.json();
  if (!response.ok) throw new Error(body.detail);
  return body;
}
