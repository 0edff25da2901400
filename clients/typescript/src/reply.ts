// Following one send to its end.
import { Draft } from "./draft.js";
import { Conflict, EverloopError, InvalidArgument, InvalidRequest, requireSuccess } from "./errors.js";
import { readEvents, settles, type SessionEvent } from "./events.js";
import type { Answer, Pending, Resume, Send } from "./generated/schema.js";
import { keyOf, type Answerer } from "./handlers.js";
import { prepare, type ApiRequest, type Call, type RequestOptions } from "./requests.js";
import { retrying } from "./retries.js";
import type { Settings } from "./settings.js";
import { sleep, unlessAborted } from "./waiting.js";

const EXPIRY_POLL_SECONDS = 0.25;

/**
 * A send as it happens. Nothing is sent until you read the reply, by iterating it or `texts()`, or with `wait()`.
 *
 * Reading ends when the send completes, or waits for an answer that no handler gives. It throws if the send fails or is
 * aborted. If you stop reading, the send goes on, and reading again continues from the same place.
 */
export class Reply implements AsyncIterable<SessionEvent> {
  /** The send, as its latest event showed it. */
  send: Send | undefined;
  /** The cursor of the latest event. */
  cursor: string | undefined;

  readonly #settings: Settings;
  readonly #call: Call;
  readonly #answerer: Answerer;
  readonly #draft = new Draft();
  readonly #opening: ApiRequest;
  /** The events that came before any of them named the send. Until one does, the stream can only start again. */
  readonly #early = new Set<string>();
  #hasSettled = false;
  #isBeingRead = false;

  constructor(settings: Settings, call: Call, answerer: Answerer) {
    this.#settings = settings;
    this.#call = call;
    this.#answerer = answerer;
    this.#opening = prepare(settings, call);
    this.cursor = (call.options as { after?: string }).after;
  }

  /** The text of the assistant's newest message so far. At the end it is the send's `output_text`. */
  get text(): string {
    return this.#draft.text;
  }

  get reasoning(): string {
    return this.#draft.reasoning;
  }

  /** Yield the whole of `text` each time that it changes. It can get shorter, as when a crash makes the model restart. */
  async *texts(): AsyncGenerator<string, void> {
    let shown = "";
    for await (const _ of this) if (this.text !== shown) yield (shown = this.text);
    if (this.text !== shown) yield this.text;
  }

  /** Read the rest of the reply, and return the send. Its status is `completed` or `waiting`. */
  async wait(): Promise<Send> {
    for await (const _ of this);
    return this.send!;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<SessionEvent, void> {
    if (this.#isBeingRead) throw new InvalidArgument("This reply is already being read. Let that loop end first.");
    this.#isBeingRead = true;
    try {
      do {
        while (!this.#hasSettled) yield* this.#follow();
      } while (await this.#answer(requireSuccess(this.send!)));
    } catch (error) {
      // A rejoin or an answer may be what failed, but the caller repeats the call that began the reply.
      if (error instanceof EverloopError) error.idempotencyKey = this.#opening.idempotencyKey;
      throw error;
    } finally {
      this.#isBeingRead = false;
    }
  }

  async *#follow(): AsyncGenerator<SessionEvent, void> {
    for await (const event of readEvents(this.#settings, () => this.#rejoin())) {
      if (this.#early.has(event.cursor)) continue;
      if ("send" in event) this.send = event.send;
      if (!this.send && this.#opening.method === "POST") this.#early.add(event.cursor);
      this.cursor = event.cursor;
      this.#draft.apply(event);
      if (settles(event)) this.#settle(event.send);
      yield event;
      if (this.#hasSettled) return;
    }
    const send = await this.#current();
    if (send.status === "waiting" || send.ended_at) this.#settle(send);
  }

  #settle(send: Send): void {
    this.send = send;
    this.#hasSettled = true;
    Object.assign(this.#draft, { text: send.output_text, isStored: true });
  }

  #rejoin(): ApiRequest {
    if (!this.send && this.#opening.method === "POST") return this.#opening;
    return this.#request("stream_send", { after: this.cursor });
  }

  /** Put the next call of a waiting send to its handler. Return false if the handlers have nothing more to do. */
  async #answer(settled: Send): Promise<boolean> {
    if (!this.#answerer.next(settled)) return false;
    // The event may be old, and a tool must not run for a call that was aborted or answered since.
    const send = await this.#current();
    const call = this.#answerer.next(send);
    const given = call && (await unlessAborted(this.#opening.signal, () => this.#answerer.decide(call, send)));
    if (given) await this.#deliver(call, given);
    this.#hasSettled = false;
    return true;
  }

  async #deliver(call: Pending, given: Answer): Promise<void> {
    const on_outage = (this.#call.body as Resume | undefined)?.on_outage ?? null;
    const body: Resume = { answers: [given], send_index: this.send!.index, background: true, on_outage };
    try {
      await retrying(this.#settings, this.#request("resume", {}, body), (connection) => connection.json());
    } catch (error) {
      if (!(error instanceof Conflict || error instanceof InvalidRequest)) throw error;
      // If someone else was first, or the approval has expired, the stream will show what happened.
      if (!(await this.#current()).pending.some((each) => keyOf(each) === keyOf(call))) return;
      // A worker closes an expired approval a moment after its time, so the answer is given again until then.
      if (error.code === "approval_expired") return sleep(EXPIRY_POLL_SECONDS, this.#opening.signal);
      this.#answerer.close(call);
      throw error;
    }
    this.#answerer.close(call);
  }

  #current(): Promise<Send> {
    return retrying(this.#settings, this.#request("get_send"), (connection) => connection.json());
  }

  /** Make a request about the send. A resume can lead to a child's send, so the session may not be the caller's. */
  #request(operation: Call["operation"], query = {}, body?: Resume): ApiRequest {
    const [session, index] = this.send ? [this.send.session_id, this.send.index] : this.#call.ids;
    const { signal, headers }: RequestOptions = this.#call.options ?? {};
    const ids = body ? [session!] : [session!, index!];
    const request = prepare(this.#settings, { operation, ids, body, options: { ...query, signal, headers } });
    return { ...request, credential: this.#opening.credential };
  }
}
