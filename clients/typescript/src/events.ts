// Reading a stream of events, and rejoining it whenever it breaks.
import { createParser, type EventSourceMessage } from "eventsource-parser";

import { Connection } from "./connection.js";
import { errorOf, Unreachable } from "./errors.js";
import { EVENT_TYPES } from "./generated/operations.js";
import type { KnownEvent, Send, SessionChangedEvent, SessionDeletedEvent } from "./generated/schema.js";
import type { ApiRequest } from "./requests.js";
import { Patience } from "./retries.js";
import type { Settings } from "./settings.js";

/** An event of a later release than this client. `data` is the event as the service sent it. */
export interface UnknownEvent {
  type: "unknown";
  send_index: number;
  data: { type: string; [field: string]: unknown };
}

/** An event, told apart by its `type`. To continue a stream after it, pass its `cursor` as `after`. */
export type SessionEvent = (KnownEvent | UnknownEvent) & { cursor: string };

/** An event of one of a user's sessions, or a change to their list. */
export type UserEvent = (SessionEvent | SessionChangedEvent | SessionDeletedEvent) & {
  session_id: string;
  cursor: string;
};

/** Some proxies close an idle stream before its first ping. One that was open for this long was working. */
const WORKING_AFTER_MS = 5000;

/** Return whether a send has begun to wait or has ended, which is where its own stream closes. */
export function settles(event: SessionEvent): event is SessionEvent & { send: Send } {
  return ["send.waiting", "send.completed", "send.failed", "send.aborted"].includes(event.type);
}

/**
 * Yield events until the service says that there are no more. `rejoin` makes the request for each connection.
 *
 * A stream also closes cleanly when its process stops or its token expires. So even without `follow`, only a
 * connection that brings no stored event shows that the reader has caught up.
 */
export async function* readEvents(
  settings: Settings,
  rejoin: () => ApiRequest,
  follow = true,
): AsyncGenerator<SessionEvent, void> {
  const patience = new Patience(settings);
  for (let furthest = ""; ;) {
    const [request, before] = [rejoin(), furthest];
    let connection: Connection | undefined;
    try {
      connection = await Connection.open(settings, request, settings.streamTimeoutSeconds);
      if (connection.response.status === 204) return;
      for await (const event of eventsOf(connection, patience)) {
        request.signal?.throwIfAborted();
        if (!event.type.endsWith(".delta")) furthest = event.cursor;
        yield event;
      }
      if (furthest !== before) continue;
      if (!follow) return;
      throw new Unreachable("The stream closed before its end.");
    } catch (error) {
      connection?.close();
      await patience.waitOrThrow(error, request);
    } finally {
      connection?.close();
    }
  }
}

async function* eventsOf(connection: Connection, patience: Patience): AsyncGenerator<SessionEvent, void> {
  const { response } = connection;
  if (!response.headers.get("content-type")?.startsWith("text/event-stream")) {
    throw errorOf(response, await connection.text());
  }
  const frames: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (frame) => frames.push(frame), onComment: () => patience.renew() });
  const [decoder, opened] = [new TextDecoder(), performance.now()];
  try {
    for await (const chunk of connection.chunks()) {
      parser.feed(decoder.decode(chunk, { stream: true }));
      for (const frame of frames.splice(0)) {
        patience.renew();
        if (frame.id) yield eventOf(frame.id, frame.data, response);
      }
    }
  } finally {
    if (!connection.fellSilent && performance.now() - opened > WORKING_AFTER_MS) patience.renew();
  }
}

const sessionOf = ({ session_id }: { session_id?: string }) => (session_id ? { session_id } : {});

function eventOf(cursor: string, text: string, response: Response): SessionEvent {
  try {
    const data = JSON.parse(text);
    return EVENT_TYPES.includes(data.type)
      ? { ...data, cursor }
      : { type: "unknown", send_index: data.send_index, ...sessionOf(data), data, cursor };
  } catch {
    throw errorOf(response, text);
  }
}
