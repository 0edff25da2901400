// Mistakes that the compiler must catch, and types that it must know. This file is compiled and never run.
import { Everloop, type Send, type SessionEvent } from "everloop-client";
import type { Timer } from "everloop-client/types";

const everloop = new Everloop();

export const timers: Timer[] = await everloop.listTimers("s").all();
export const cursor: string = (await everloop.listMessages("s").page()).event_cursor;
export const known: Extract<Send["status"], "completed"> = "completed";
export const fromLaterRelease: Send["status"] = "snoozed";

// @ts-expect-error: a field is misspelt.
everloop.createSession({ titel: "Hello" });
// @ts-expect-error: a filter is misspelt.
everloop.listSessions({ usr: "ann" });
// @ts-expect-error: this route has no query.
everloop.getSession("s", { limit: 1 });
// @ts-expect-error: this route takes no condition.
everloop.deleteSession("s", { ifMatch: "*" });
// @ts-expect-error: a search needs its query.
everloop.searchMessages("s");
// @ts-expect-error: a timer needs a body.
everloop.createTimer("s");
// @ts-expect-error: there is no such choice.
everloop.send("s", "Hello", { on_busy: "wait" });
// @ts-expect-error: a session has no such field.
(await everloop.getSession("s")).name;

export function textOf(event: SessionEvent): string {
  if (event.type === "text.delta") return event.text;
  // @ts-expect-error: a reset has no text.
  return event.type === "draft.reset" ? event.text : "";
}
