// Which failures are retried, and for how long. Every request that changes something has a key, so a retry is safe.
import { Connection } from "./connection.js";
import { ApiError, EverloopError, Unreachable } from "./errors.js";
import type { ApiRequest } from "./requests.js";
import type { Settings } from "./settings.js";
import { sleep } from "./waiting.js";

const FIRST_DELAY_SECONDS = 0.1;
const LONGEST_DELAY_SECONDS = 2;
const FAILURES_BEFORE_WARNING = 4;

/** Times a run of failures, and gives up once it has lasted for `patienceSeconds`. */
export class Patience {
  #failures = 0;
  #deadline = 0;

  constructor(private readonly settings: Settings) {}

  /** Note that the service has answered, so that the next failure begins a new run. */
  renew(): void {
    this.#failures = 0;
  }

  /** Wait until it is time for the next attempt, or throw the error if there is to be none. */
  async waitOrThrow(error: unknown, request: ApiRequest): Promise<void> {
    if (!(error instanceof EverloopError)) throw error;
    error.idempotencyKey = request.idempotencyKey;
    if (!request.isRetried || !mayPass(error)) throw error;

    const now = performance.now() / 1000;
    if (this.#failures === 0) this.#deadline = now + this.settings.patienceSeconds;
    const left = this.#deadline - now;
    const asked = (error instanceof ApiError && error.retryAfter) || 0;
    if (asked >= left) throw error;
    // The jitter keeps the clients of a restarted service from all returning at once.
    const backoff =
      Math.min(FIRST_DELAY_SECONDS * 2 ** this.#failures++, LONGEST_DELAY_SECONDS) * (1 - Math.random() / 2);
    const delay = Math.min(asked + backoff, left);
    if (this.settings.onRetry) this.settings.onRetry(error, delay);
    else if (this.#failures === FAILURES_BEFORE_WARNING) console.warn(`${error.message} Trying again.`);
    await sleep(delay, request.signal);
  }
}

/** Send a request and read its response, as often as it takes. */
export async function retrying<T>(
  settings: Settings,
  request: ApiRequest,
  read: (connection: Connection) => Promise<T>,
  silenceSeconds = settings.timeoutSeconds,
): Promise<T> {
  for (const patience = new Patience(settings); ;) {
    let connection: Connection | undefined;
    try {
      return await read((connection = await Connection.open(settings, request, silenceSeconds)));
    } catch (error) {
      connection?.close();
      await patience.waitOrThrow(error, request);
    }
  }
}

function mayPass(error: EverloopError): boolean {
  if (!(error instanceof ApiError)) return error instanceof Unreachable;
  // A proxy answers 502 or 504 while the service is down. The service's own 502 is a model's final failure.
  const isFromProxy = error.code === "unexpected_response";
  return [408, 429, 503].includes(error.status) || (isFromProxy && [502, 504].includes(error.status));
}
