export { answer, approve, deny, rerun } from "./answers.js";
export { Everloop, type ResumeOptions, type SendOptions } from "./client.js";
export { Draft } from "./draft.js";
export {
  ApiError,
  BadRequest,
  Conflict,
  EverloopError,
  Forbidden,
  InvalidArgument,
  InvalidRequest,
  NotFound,
  PreconditionFailed,
  RateLimited,
  SendAborted,
  SendError,
  SendFailed,
  ServerError,
  Unauthorized,
  Unreachable,
} from "./errors.js";
export type { SessionEvent, UnknownEvent, UserEvent } from "./events.js";
export type { Answer, Message, Pending, Problem, ReplyFile, Send, Session } from "./generated/schema.js";
export type { ClientTool, Handlers } from "./handlers.js";
export type { Pages } from "./pages.js";
export type { Reply } from "./reply.js";
export type { Bytes, Conditions, Id, RequestOptions } from "./requests.js";
export type { ClientOptions } from "./settings.js";
