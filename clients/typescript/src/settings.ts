// The options of a client, and their defaults.
import { InvalidArgument, type EverloopError } from "./errors.js";

type Key = string | null | undefined;

export interface ClientOptions {
  /** Where the service is. The default is `EVERLOOP_URL`, or else `http://127.0.0.1:8000`. */
  url?: string | undefined;
  /**
   * A key, an end user's token, or a function that gives one. The default is `EVERLOOP_API_KEY`.
   *
   * A function is called once for each request, and again with `refresh: true` if the service refuses what it gave.
   */
  apiKey?: Key | ((reason: { refresh: boolean }) => Key | PromiseLike<Key>);
  /** The tenant to act in, for the admin's key or a JWT. */
  tenant?: string | undefined;
  /** How long to keep retrying after a failure. The default is 120, and 0 turns retries off. */
  patienceSeconds?: number | undefined;
  /** How long a response may be silent before the request is retried. The default is 120. */
  timeoutSeconds?: number | undefined;
  /** How long a stream may be silent before it is rejoined. The default is 45, which is three of the service's pings. */
  streamTimeoutSeconds?: number | undefined;
  /** Called before each wait for a retry, for example to show that the page is reconnecting. It replaces a warning. */
  onRetry?: ((error: EverloopError, delaySeconds: number) => void) | undefined;
  /** Headers to add to every request. */
  headers?: Record<string, string> | undefined;
  /** A replacement for the global `fetch`, for example one that sends cookies to another origin. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

export type Settings = ReturnType<typeof withDefaults>;

export function withDefaults(options: ClientOptions) {
  const environment = (globalThis as { process?: { env?: Record<string, string | undefined> } }).process?.env ?? {};
  return {
    ...options,
    url: baseUrl(options.url ?? (environment.EVERLOOP_URL || "http://127.0.0.1:8000")),
    // An end user's token that turns out to be undefined must not be replaced by the operator's key.
    apiKey: "apiKey" in options ? options.apiKey : environment.EVERLOOP_API_KEY,
    patienceSeconds: seconds("patienceSeconds", options.patienceSeconds ?? 120),
    timeoutSeconds: seconds("timeoutSeconds", options.timeoutSeconds ?? 120),
    streamTimeoutSeconds: seconds("streamTimeoutSeconds", options.streamTimeoutSeconds ?? 45),
  };
}

/** Check the URL now, because `fetch` reports a bad one just as it does a lost connection, which would be retried. */
function baseUrl(given: string): string {
  const isOwnOrigin = given.startsWith("/") && globalThis.location;
  const url = isOwnOrigin ? new URL(given, location.href) : /^https?:\/\//i.test(given) && parsed(given);
  if (!url || url.username || url.password || url.search || url.hash) {
    throw new InvalidArgument("The url must look like http://127.0.0.1:8000. It may have a path, but no login or query.");
  }
  return url.origin + url.pathname.replace(/(\/v1)?\/*$/, "");
}

function parsed(url: string): URL | undefined {
  try {
    return new URL(url);
  } catch {
    return undefined;
  }
}

function seconds(name: string, value: number): number {
  if (!(value >= 0)) throw new InvalidArgument(`${name} must be a number of seconds, and not ${value}.`);
  return value;
}
