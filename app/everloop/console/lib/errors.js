// A failed request, in words for a person. The API's own details are written for a programmer.
import { humanize } from "./format.js";

const WORDS = {
  agent_not_found: "That agent does not exist. It may have been deleted.",
  approval_expired: "It has expired, and takes no answer.",
  database_unavailable: "The service cannot reach its database.",
  invalid_cursor: "The conversation has been replaced. Reload the page.",
  nothing_to_resume: "There is nothing to resume. Someone may have done it already.",
  nothing_to_withdraw: "The model has seen it already.",
  precondition_failed: "Someone else has changed it since you opened it. Nothing was saved.",
  send_superseded: "A later message has taken its place, so it cannot go on.",
  session_busy: "A reply is running. Wait for it, or stop it.",
  session_locked: "The session is busy. Try again in a moment.",
  session_not_found: "That session does not exist. It may have been deleted.",
  session_waiting: "A call waits for an answer. Answer it, or stop the reply.",
  stale_answer: "The call has changed since it was shown. Look at it again.",
};

/** Turn a path such as `tools.0.max_chars` into "Tools 1, max chars". */
function fieldName(field) {
  const words = humanize(field.replace(/\.(\d+)/g, (_, index) => ` ${Number(index) + 1}`).replaceAll(".", ", "));
  return words.charAt(0).toUpperCase() + words.slice(1);
}

const describe = ({ field, message }) => `${field ? `${fieldName(field)}: ` : ""}${message.replace(/\.?$/, ".")}`;

/** Status 0 means that the service could not be reached. `faults` lists the invalid fields as the API names them. */
export class ApiError extends Error {
  constructor(status, { code, detail, errors }) {
    super(WORDS[code] ?? errors?.map(describe).join(" ") ?? detail);
    Object.assign(this, { status, code, faults: errors ?? [] });
  }

  /** Whether the service, or a proxy's way to it, is down. The request may still have taken effect. */
  get isOutage() {
    return this.status === 0 || (this.status > 500 && this.code !== "session_locked");
  }

  get isRetryable() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}
