// The client.
import { InvalidArgument, requireSuccess } from "./errors.js";
import { readEvents, settles, type SessionEvent, type UserEvent } from "./events.js";
import { Operations } from "./generated/operations.js";
import type { NewSend, ReplyFile, Resume, Send } from "./generated/schema.js";
import { Answerer, ToolResults, type Handlers } from "./handlers.js";
import { Pages, type PageQuery } from "./pages.js";
import { Reply } from "./reply.js";
import { prepare, type Call, type Id, type RequestOptions } from "./requests.js";
import { retrying } from "./retries.js";
import { withDefaults, type ClientOptions, type Settings } from "./settings.js";

export type SendOptions = Omit<NewSend, "input" | "stream"> & Handlers & RequestOptions;
export type ResumeOptions = Omit<Resume, "stream"> & Handlers & RequestOptions;

/** A client of one Everloop service. It has a method for each operation of the API, and holds no connection. */
export class Everloop extends Operations {
  readonly #settings: Settings;
  #results = new ToolResults();

  constructor(options: ClientOptions = {}) {
    super();
    this.#settings = withDefaults(options);
  }

  /** The service's address, without `/v1`. */
  get url(): string {
    return this.#settings.url;
  }

  /** Return a client that differs from this one in these options. */
  withOptions(options: ClientOptions): Everloop {
    const client = new Everloop({ ...this.#settings, ...options });
    client.#results = this.#results;
    return client;
  }

  /**
   * Send input to a session, and return the send once it completes, or waits for an answer that no handler gives.
   *
   * This throws if the send fails or is aborted. With `background: true`, it returns as soon as the send is stored.
   */
  async send(session: Id, input: NewSend["input"], options: SendOptions = {}): Promise<Send> {
    return this.#outcome("create_send", session, { ...options, input });
  }

  /** Send input to a session, and follow the reply as it is written. */
  stream(session: Id, input: NewSend["input"], options: Omit<SendOptions, "background"> = {}): Reply {
    return this.#reply("create_send", session, { ...options, input });
  }

  /** Answer pending calls, or with no `answers`, continue a failed send. This then acts as `send` does. */
  async resume(session: Id, options: ResumeOptions = {}): Promise<Send> {
    return this.#outcome("resume", session, options);
  }

  /** Resume a send, and follow the rest of its reply. */
  streamResume(session: Id, options: Omit<ResumeOptions, "background"> = {}): Reply {
    return this.#reply("resume", session, options);
  }

  /** Follow a send that was made earlier, from its start or from the cursor `after`. */
  streamSend(
    session: Id,
    index: number,
    options: { after?: string | undefined } & Handlers & RequestOptions = {},
  ): Reply {
    const { handlers, request, fields } = split(options);
    const call: Call = { operation: "stream_send", ids: [session, index], options: { ...request, ...fields } };
    return new Reply(this.#settings, call, new Answerer(handlers, this.#results));
  }

  /** Return the contents of one of the `files` of a send, a message or a workflow run. */
  async download(file: ReplyFile, options: RequestOptions = {}): Promise<Blob> {
    return this.downloadFile(file.session_id, file.id, options);
  }

  async #outcome(operation: Call["operation"], session: Id, options: ResumeOptions & Partial<NewSend>): Promise<Send> {
    // This caller cannot be told that the send waits for a provider, which may take hours.
    const on_outage = options.on_outage ?? "fail";
    if (!options.background) return this.#reply(operation, session, { ...options, on_outage }).wait();
    const { handlers, request, fields } = split(options);
    if (Object.values(handlers).some(Boolean)) {
      throw new InvalidArgument("Nothing would call the handlers of a background send. Give them to streamSend.");
    }
    return requireSuccess(await this.callForJson({ operation, ids: [session], body: fields, options: request }));
  }

  #reply(operation: Call["operation"], session: Id, options: ResumeOptions & Partial<NewSend>): Reply {
    const { handlers, request, fields } = split(options);
    const call = { operation, ids: [session], body: { ...fields, stream: true, background: false }, options: request };
    return new Reply(this.#settings, call, new Answerer(handlers, this.#results));
  }

  protected async callForJson<T>(call: Call): Promise<T> {
    return retrying(this.#settings, prepare(this.#settings, call), (connection) => connection.json<T>());
  }

  protected async callForBlob(call: Call): Promise<Blob> {
    return retrying(this.#settings, prepare(this.#settings, call), (connection) => connection.blob());
  }

  protected async callForText(call: Call): Promise<string> {
    return (await this.callForBlob(call)).text();
  }

  /** A chat protocol may send nothing until its whole reply is ready, so this has no timeout. */
  protected async callForResponse(call: Call): Promise<Response> {
    return retrying(this.#settings, prepare(this.#settings, call), async ({ response }) => response, Infinity);
  }

  protected callForPages<P extends { data: unknown[] }>(call: Call): Pages<P> {
    const fetchPage = (query: PageQuery) => this.callForJson<P>({ ...call, options: { ...call.options, ...query } });
    return new Pages(fetchPage, (call.options ?? {}) as PageQuery);
  }

  protected async *callForEvents(call: Call): AsyncGenerator<SessionEvent, void> {
    const end = (request: RequestOptions) => this.listMessages(call.ids[0] as Id, { ...request, limit: 1 }).page();
    for await (const event of this.#events(call, end)) {
      yield event;
      if (call.operation !== "stream_session" && settles(event)) return void requireSuccess(event.send);
    }
  }

  protected callForUserEvents(call: Call): AsyncGenerator<UserEvent, void> {
    const end = (request: RequestOptions) =>
      this.listSessions({ ...request, user: call.ids[0] as string, limit: 1 }).page();
    return this.#events(call, end) as AsyncGenerator<UserEvent, void>;
  }

  /** Follow a stream through every break. `end` reads a page that has the cursor of the stream's present end. */
  async *#events(
    call: Call,
    end: (request: RequestOptions) => Promise<{ event_cursor: string | null }>,
  ): AsyncGenerator<SessionEvent, void> {
    const { signal, headers, follow, ...query } = (call.options ?? {}) as RequestOptions & {
      after?: string;
      follow?: boolean;
    };
    // A rejoin from "now" would skip what happened while the connection was down, so it is turned into a cursor.
    if (query.after === "now") query.after = (await end({ signal, headers })).event_cursor ?? "now";
    const credential = {};
    const rejoin = () => ({
      ...prepare(this.#settings, { ...call, options: { ...query, signal, headers, follow } }),
      credential,
    });
    for await (const event of readEvents(this.#settings, rejoin, follow)) {
      query.after = event.cursor;
      yield event;
    }
  }
}

function split<T extends Handlers & RequestOptions>(options: T) {
  const { clientTools, onApproval, onQuestion, signal, idempotencyKey, headers, ...fields } = options;
  return { handlers: { clientTools, onApproval, onQuestion }, request: { signal, idempotencyKey, headers }, fields };
}
