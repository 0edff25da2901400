// One attempt at a request.
import { errorOf, InvalidArgument, Unreachable } from "./errors.js";
import type { ApiRequest } from "./requests.js";
import type { Settings } from "./settings.js";
import { after, unlessAborted } from "./waiting.js";

/** `fetch` does not report an upload's progress, so a body gets as long as the service gives its slowest sender. */
const SLOWEST_BYTES_PER_SECOND = 2000;

/** A successful response whose body is still to be read. Every wait on it ends after `silenceSeconds`. */
export class Connection {
  response!: Response;
  fellSilent = false;
  readonly #controller = new AbortController();
  readonly #abort = () => this.#controller.abort();

  private constructor(
    private readonly request: ApiRequest,
    private readonly silenceSeconds: number,
  ) {
    request.signal?.addEventListener("abort", this.#abort);
  }

  /** Send a request, and throw unless it succeeds. If its token is refused, get another and send it once more. */
  static async open(settings: Settings, request: ApiRequest, silenceSeconds: number): Promise<Connection> {
    for (let refresh = false; ; refresh = true) {
      const headers = await authorized(settings, request, refresh);
      const connection = new Connection(request, silenceSeconds);
      try {
        const response = await connection.#send(settings, headers);
        if (response.ok) return connection;
        const error = errorOf(response, await connection.text());
        if (response.status !== 401 || refresh || typeof settings.apiKey !== "function") throw error;
      } finally {
        if (!connection.response?.ok) connection.close();
      }
    }
  }

  async *chunks(): AsyncGenerator<Uint8Array<ArrayBuffer>, void> {
    const reader = this.response.body?.getReader();
    while (reader) {
      const { done, value } = await this.#within(this.silenceSeconds, () => reader.read());
      if (done) return;
      yield value;
    }
  }

  /** Read the whole body, and close the connection. */
  async blob(): Promise<Blob> {
    const chunks = [];
    for await (const chunk of this.chunks()) chunks.push(chunk);
    this.close();
    return new Blob(chunks, { type: this.response.headers.get("content-type") ?? "" });
  }

  async text(): Promise<string> {
    return (await this.blob()).text();
  }

  async json<T>(): Promise<T> {
    const text = await this.text();
    if (this.response.status === 204) return undefined as T;
    try {
      return JSON.parse(text);
    } catch {
      throw errorOf(this.response, text);
    }
  }

  close(): void {
    this.request.signal?.removeEventListener("abort", this.#abort);
    this.#abort();
  }

  async #send({ fetch = globalThis.fetch }: Settings, headers: Headers): Promise<Response> {
    const { url, method, body } = this.request;
    // A redirect that was followed would turn a POST into a GET, which would then seem to have succeeded.
    const init: RequestInit = { method, headers, body, redirect: "manual", signal: this.#controller.signal };
    const seconds = this.silenceSeconds + (body?.size ?? 0) / SLOWEST_BYTES_PER_SECOND;
    return (this.response = await this.#within(seconds, () => fetch(url, init)));
  }

  async #within<T>(seconds: number, work: () => Promise<T>): Promise<T> {
    this.request.signal?.throwIfAborted();
    const timer = after(seconds, () => {
      this.fellSilent = true;
      this.#abort();
    });
    try {
      return await work();
    } catch (error) {
      this.request.signal?.throwIfAborted();
      const { origin } = new URL(this.request.url);
      if (this.fellSilent) throw new Unreachable(`${origin} was silent for ${seconds.toFixed(1)} seconds.`);
      // A browser does not tell a page that it was CORS that refused the request.
      const hint = globalThis.location ? ` Is ${location.origin} in its EVERLOOP_CORS_ORIGINS?` : "";
      // Node gives the reason, such as a refusal or a bad certificate, only in the cause.
      const reason = (error as { cause?: Error } | undefined)?.cause?.message;
      throw new Unreachable(`The connection to ${origin} failed${reason ? ` (${reason})` : ""}.${hint}`, error);
    } finally {
      clearTimeout(timer);
    }
  }
}

async function authorized({ apiKey }: Settings, request: ApiRequest, refresh: boolean): Promise<Headers> {
  const { credential, signal } = request;
  if (refresh || credential.key === undefined) {
    credential.key =
      (typeof apiKey === "function" ? await unlessAborted(signal, () => apiKey({ refresh })) : apiKey) ?? "";
  }
  const [headers, key] = [new Headers(request.headers), credential.key.trim()];
  // The error that `Headers` throws for a bad value would quote the key.
  if (/[^ -~]/.test(key)) throw new InvalidArgument("The apiKey has a character that a header cannot hold.");
  if (key) headers.set("authorization", `Bearer ${key}`);
  return headers;
}
