// The errors that the client throws.
import type { Problem, Send } from "./generated/schema.js";

/** The base of all the client's errors. */
export class EverloopError extends Error {
  override name = "EverloopError";
  /** The key of the call that failed, if it had one. A repeat with this key cannot take effect twice. */
  idempotencyKey: string | undefined;

  constructor(
    /** A stable code that programs may branch on. */
    readonly code: Problem["code"],
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** The client refused an argument, and made no request. */
export class InvalidArgument extends EverloopError {
  override name = "InvalidArgument";

  constructor(message: string) {
    super("invalid_argument", message);
  }
}

/** The connection failed or fell silent, for longer than the client's patience. The request may have taken effect. */
export class Unreachable extends EverloopError {
  override name = "Unreachable";

  constructor(message: string, cause?: unknown) {
    super("unreachable", message, { cause });
  }
}

/** The service refused a request. If something else answered in its place, the code is `unexpected_response`. */
export class ApiError extends EverloopError {
  override name = "ApiError";
  readonly status: number;
  readonly detail: string;

  constructor(
    readonly problem: Problem,
    /** The seconds to wait before trying again, if the response said. */
    readonly retryAfter?: number,
  ) {
    super(problem.code, problem.detail);
    this.status = problem.status;
    this.detail = problem.detail;
  }
}

export class BadRequest extends ApiError {
  override name = "BadRequest";
}
export class Unauthorized extends ApiError {
  override name = "Unauthorized";
}
export class Forbidden extends ApiError {
  override name = "Forbidden";
}
export class NotFound extends ApiError {
  override name = "NotFound";
}
export class Conflict extends ApiError {
  override name = "Conflict";
}
export class PreconditionFailed extends ApiError {
  override name = "PreconditionFailed";
}
export class InvalidRequest extends ApiError {
  override name = "InvalidRequest";
}
export class RateLimited extends ApiError {
  override name = "RateLimited";
}
export class ServerError extends ApiError {
  override name = "ServerError";
}

/** A send ended without completing. */
export class SendError extends EverloopError {
  override name = "SendError";
  readonly detail: string;
  /** Whether a resume may succeed with nothing changed. */
  readonly retryable: boolean;

  constructor(readonly send: Send) {
    const detail = send.error?.message || send.abort_reason || "No reason was given.";
    super(send.error?.code ?? send.status, `Send ${send.index} ended as ${send.status}: ${detail}`);
    this.detail = detail;
    this.retryable = send.error?.retryable ?? false;
  }
}

export class SendFailed extends SendError {
  override name = "SendFailed";
}
export class SendAborted extends SendError {
  override name = "SendAborted";
}

const BY_STATUS: Partial<Record<number, typeof ApiError>> = {
  400: BadRequest,
  401: Unauthorized,
  403: Forbidden,
  404: NotFound,
  409: Conflict,
  412: PreconditionFailed,
  413: InvalidRequest,
  422: InvalidRequest,
  429: RateLimited,
};

/** Make the error for a response that is not what was asked for. `text` is its body. */
export function errorOf(response: Response, text: string): ApiError {
  const { status, headers } = response;
  const own = problemIn(text);
  const problem = own ?? {
    type: "about:blank",
    title: response.statusText,
    status,
    code: "unexpected_response",
    detail: `${response.url} did not answer as Everloop does. ${describe(response, text)}`,
  };
  // A proxy's 404 does not say that a session is gone, so it must not be a `NotFound`.
  const kind = status >= 500 ? ServerError : ((own || status === 429) && BY_STATUS[status]) || ApiError;
  return new kind(problem, secondsIn(headers.get("retry-after")));
}

/** Return the send, unless it has ended without completing. */
export function requireSuccess(send: Send): Send {
  if (send.status === "aborted") throw new SendAborted(send);
  if (send.status === "failed" || (send.ended_at && send.status !== "completed")) throw new SendFailed(send);
  return send;
}

function problemIn(text: string): Problem | undefined {
  try {
    const body = JSON.parse(text);
    return typeof body.code === "string" && typeof body.detail === "string" && body.status ? body : undefined;
  } catch {
    return undefined;
  }
}

function describe({ type, status }: Response, text: string): string {
  if (type === "opaqueredirect" || (status >= 300 && status < 400))
    return "It redirects, so give the client the final URL.";
  return `Its status was ${status}, and its body began ${JSON.stringify(text.slice(0, 200))}.`;
}

/** Read a `Retry-After`, which holds seconds or a date. */
function secondsIn(header: string | null): number | undefined {
  if (!header) return undefined;
  const seconds = /^[\d.]+$/.test(header) ? Number(header) : (Date.parse(header) - Date.now()) / 1000;
  return Number.isNaN(seconds) ? undefined : Math.max(seconds, 0);
}
