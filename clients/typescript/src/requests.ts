// Turning a call of a method into an HTTP request that can be sent any number of times.
import { InvalidArgument } from "./errors.js";
import { ROUTES } from "./generated/operations.js";
import type { operations } from "./generated/schema.js";
import { pathOf, type Id, type Operation } from "./paths.js";
import type { Settings } from "./settings.js";

export type { Id };

export interface RequestOptions {
  /** Stops the request, which then throws the signal's reason. A send that has been accepted goes on. */
  signal?: AbortSignal | undefined;
  /** The default is a new random key. Give your own to make the request safe to repeat after your program restarts. */
  idempotencyKey?: string | undefined;
  headers?: Record<string, string> | undefined;
}

/** The options of a change that can be refused if it would overwrite another. */
export interface Conditions {
  /** The `etag` that you read. If the agent or entry has changed since, the method throws `PreconditionFailed`. */
  ifMatch?: string | undefined;
  /** With `*`, the method throws `PreconditionFailed` if the agent or entry exists. */
  ifNoneMatch?: string | undefined;
}

/** The contents of a file. */
export type Bytes = Blob | ArrayBuffer | ArrayBufferView | string;

type JsonIn<T> = T extends { content: { "application/json": infer Json } } ? Json : never;
type Query<O extends Operation> = operations[O]["parameters"]["query"];
type HeaderNames<T> = T extends object ? keyof T : never;
type Responses<O extends Operation> = operations[O]["responses"];

export type Body<O extends Operation> = JsonIn<operations[O]["requestBody"]>;
export type Result<O extends Operation> = JsonIn<Responses<O>[keyof Responses<O> & (200 | 201 | 202)]>;
/** An operation's query parameters and conditions, and the options that every request has. */
export type Options<O extends Operation> = RequestOptions &
  ([Query<O>] extends [undefined] ? {} : NonNullable<Query<O>>) &
  ("If-Match" extends HeaderNames<operations[O]["parameters"]["header"]> ? Conditions : {});

/** The arguments of a method. */
export interface Call {
  operation: Operation;
  ids: readonly (Id | number)[];
  options?: (RequestOptions & Record<string, unknown>) | RequestOptions | undefined;
  body?: unknown;
  bytes?: Bytes;
  takesFilename?: boolean;
}

export interface ApiRequest {
  method: string;
  url: string;
  headers: Headers;
  body: Blob | null;
  signal: AbortSignal | undefined;
  idempotencyKey: string | undefined;
  /** Whether the request may be retried. A health check is not, since it asks how things are now. */
  isRetried: boolean;
  /** What `apiKey` gave. Retries use it again, because a function may need the very network that has failed. */
  credential: { key?: string };
}

export function prepare(settings: Settings, call: Call): ApiRequest {
  const options: RequestOptions & Conditions = call.options ?? {};
  const { signal, idempotencyKey: givenKey, headers: ownHeaders, ifMatch, ifNoneMatch, ...query } = options;
  const [method] = ROUTES[call.operation];
  const path = pathOf(call.operation, call.ids);
  const headers = new Headers(settings.headers);
  new Headers(ownHeaders).forEach((value, name) => headers.set(name, value));
  if (settings.tenant !== undefined) headers.set("everloop-tenant", settings.tenant);
  if (ifMatch !== undefined) headers.set("if-match", ifMatch);
  if (ifNoneMatch !== undefined) headers.set("if-none-match", ifNoneMatch);
  const idempotencyKey = method === "GET" ? undefined : (givenKey ?? headers.get("idempotency-key") ?? randomKey());
  if (idempotencyKey !== undefined) headers.set("idempotency-key", idempotencyKey);
  const filename = call.takesFilename ? (call.bytes as Partial<File> | undefined)?.name : undefined;
  const url = settings.url + path + queryString({ filename: filename || undefined, ...query });
  const isRetried = path.startsWith("/v1/");
  return { method, url, headers, body: bodyOf(call), signal, idempotencyKey, isRetried, credential: {} };
}

/** A blob is a snapshot, so every attempt sends the same bytes. */
function bodyOf(call: Call): Blob | null {
  if (!("bytes" in call)) {
    return call.body === undefined ? null : new Blob([JSON.stringify(call.body)], { type: "application/json" });
  }
  const { bytes } = call;
  if (bytes instanceof Blob) return bytes;
  // A blob would take anything else, such as a stream, as the text "[object …]".
  if (typeof bytes === "string" || bytes instanceof ArrayBuffer || ArrayBuffer.isView(bytes)) {
    return new Blob([bytes as BlobPart]);
  }
  throw new InvalidArgument("A file's contents must be a Blob, a File, a buffer or a string.");
}

/** Unknown names are passed on, so that the service refuses a misspelt filter. */
function queryString(query: object): string {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value instanceof Date ? value.toISOString() : String(value)]),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP, and `getRandomValues` is not. */
function randomKey(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
