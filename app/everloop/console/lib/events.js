// Reads an event stream with fetch, since EventSource cannot send a key. It reconnects from the last cursor.
import { createParser } from "../vendor/eventsource-parser/index.js";
import { ApiError } from "./errors.js";
import { parseJson } from "./json.js";

// The service sends a comment every 15 seconds, so a longer silence is a dead connection.
const SILENCE_MS = 45_000;
const MAX_BACKOFF_MS = 3000;

/** Pass each event to `onEvent` until `signal` aborts. Reject on an error that a retry cannot fix. */
export async function followEvents(api, route, cursor, { signal, onEvent, onConnected }) {
  let backoff = 0;
  while (!signal.aborted) {
    // A browser allows only six connections to a host, so a hidden tab disconnects until it is visible again.
    if (document.hidden)
      await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
    const attempt = new AbortController();
    const stop = () => attempt.abort();
    const anySignal = AbortSignal.any([signal, attempt.signal]);
    document.addEventListener("visibilitychange", stop, { signal: anySignal });
    let watchdog = setTimeout(stop, SILENCE_MS);
    const parser = createParser({
      onEvent(frame) {
        cursor = frame.id;
        onEvent(parseJson(frame.data));
      },
    });
    try {
      const response = await api.open(route, { headers: { "Last-Event-ID": cursor }, signal: anySignal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      onConnected(true);
      backoff = 0;
      for (let chunk; !(chunk = await reader.read()).done;) {
        clearTimeout(watchdog);
        watchdog = setTimeout(stop, SILENCE_MS);
        parser.feed(chunk.value);
      }
    } catch (error) {
      if (error instanceof ApiError && !error.isRetryable) throw error;
    } finally {
      clearTimeout(watchdog);
      stop();
    }
    if (signal.aborted || document.hidden) continue;
    onConnected(false);
    backoff = Math.min(backoff * 2 || 250, MAX_BACKOFF_MS);
    await new Promise((done) => setTimeout(done, backoff));
  }
}
