// A client for the public API. The key is sent only in a header, never in a URL.
import { ApiError } from "./errors.js";
import { parseJson } from "./json.js";
import { createContext, useContext } from "./ui.js";

export const ApiContext = createContext();
export const useApi = () => useContext(ApiContext);

/** Holds the `tenant` that the console shows, and `is_admin`. */
export const CallerContext = createContext();
export const useCaller = () => useContext(CallerContext);

/** A template tag that URL-encodes each value, so that it stays inside one segment of the path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** The event that follows each successful request. */
export const REACHED = "everloop:reached";

const unreachable = () => {
  throw new ApiError(0, { detail: "The service cannot be reached." });
};

export class Api {
  #key;
  #onUnauthorized;
  #idempotency;
  #tenant;

  constructor(key, onUnauthorized, idempotency, tenant) {
    this.#key = key;
    this.#onUnauthorized = onUnauthorized;
    this.#idempotency = idempotency;
    this.#tenant = tenant;
  }

  /**
   * Return a client that gives each change the idempotency key `keyFor(text)`, where the text identifies the request.
   * `onAnswer(isReplay)` is told whether an earlier request with that key had made the change.
   */
  withKeys = (idempotency) => new Api(this.#key, this.#onUnauthorized, idempotency, this.#tenant);

  /** Return a client with which the admin acts for another tenant. With no tenant, it acts for the caller's own. */
  forTenant = (tenant) => new Api(this.#key, this.#onUnauthorized, this.#idempotency, tenant);

  get = (route, query = {}) => {
    const params = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
    return this.#json(params.size ? `${route}?${params}` : route, {});
  };
  post = (route, body = {}, headers) => this.#change("POST", route, body, headers);
  put = (route, body, headers) => this.#change("PUT", route, body, headers);
  patch = (route, body, headers) => this.#change("PATCH", route, body, headers);
  delete = (route, headers) => this.#change("DELETE", route, undefined, headers);

  upload(route, file) {
    const headers = { "Content-Type": file.type || "application/octet-stream" };
    const options = { method: "POST", headers, body: file };
    return this.#json(route + path`?filename=${file.name}`, options, [file.size, file.lastModified]);
  }

  /** Fetch the first `limit` rows of a list, however many pages that takes. */
  async list(route, { limit = Infinity, cursor, ...query } = {}) {
    const data = [];
    do {
      const page = await this.get(route, { ...query, cursor, limit: Math.min(limit - data.length, 1000) });
      data.push(...page.data);
      cursor = page.next_cursor;
    } while (cursor && data.length < limit);
    return { data, next_cursor: cursor };
  }

  /** Send a request and return the response with its body unread. Throw ApiError if it fails. */
  async open(route, options = {}) {
    const headers = { ...options.headers, ...(this.#tenant && { "Everloop-Tenant": this.#tenant }) };
    // A header holds bytes, and the service compares them with the key's UTF-8.
    if (this.#key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(this.#key))}`;
    const response = await fetch(`v1${route}`, { ...options, headers, cache: "no-store" }).catch(unreachable);
    if (response.ok) {
      dispatchEvent(new Event(REACHED));
      return response;
    }
    if (response.status === 401) this.#onUnauthorized();
    const isProblem = response.headers.get("Content-Type") === "application/problem+json";
    const problem = isProblem ? await response.json() : { detail: `The service answered ${response.status}.` };
    throw new ApiError(response.status, problem);
  }

  #change(method, route, body, extra) {
    const headers = { ...(body && { "Content-Type": "application/json" }), ...extra };
    return this.#json(route, { method, headers, body: JSON.stringify(body) }, [body, extra]);
  }

  async #json(route, options, content) {
    const key = content && this.#idempotency?.keyFor(JSON.stringify([options.method, route, content]));
    const headers = { ...options.headers, ...(key && { "Idempotency-Key": key }) };
    const response = await this.open(route, { ...options, headers });
    if (key) this.#idempotency.onAnswer(response.headers.has("Idempotent-Replayed"));
    return response.status === 204 ? null : parseJson(await response.text().catch(unreachable));
  }
}
