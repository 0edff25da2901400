import {
  getToolName,
  isToolUIPart,
  type DynamicToolUIPart,
  type FileUIPart,
  type ToolUIPart,
  type UIMessage,
} from "ai";
import type { Pending } from "everloop-client";

import type { Outcomes } from "./everloop";

const OUTCOMES: Record<string, string> = {
  done: "Done",
  failed: "Failed",
  denied: "Denied",
  expired: "Expired",
  cancelled: "Cancelled",
  unknown: "Outcome unknown",
  waiting: "Handed to a background task",
};

type MessagePart = UIMessage["parts"][number];
type Call = ToolUIPart | DynamicToolUIPart;
type Calls = {
  pending: Pending[];
  outcomes: Outcomes;
  canDecide: boolean;
  decide(approvalId: string, approved: boolean): void;
};

export function isOpenQuestion(part: MessagePart): boolean {
  return isToolUIPart(part) && getToolName(part) === "ask_user" && part.state === "input-available";
}

export function Part({ part, calls }: { part: MessagePart; calls: Calls }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "reasoning") return <p className="reasoning">{part.text}</p>;
  if (part.type === "file") return <File part={part} />;
  if (!isToolUIPart(part)) return null;
  if (!isOpenQuestion(part)) return <Card call={part} {...calls} />;
  const { question, options } = part.input as { question: string; options?: string[] };
  return <p>{[question, ...(options ?? [])].join("\n– ")}</p>;
}

/** A file of a reply. Its link lasts an hour, and loading the history gives a new one. */
function File({ part }: { part: FileUIPart }) {
  // The AI SDK keeps no `filename` for a file that it streamed.
  const name = part.providerMetadata?.everloop?.filename;
  if (typeof name !== "string") return null;
  return (
    <p>
      <a href={part.url} target="_blank" rel="noreferrer">
        Download {name}
      </a>
    </p>
  );
}

/** A tool call. Its card stays in its place, and says what has become of it. */
function Card({ call, pending, outcomes, canDecide, decide }: { call: Call } & Calls) {
  const waiting = pending.find(({ tool_call_id }) => tool_call_id === call.toolCallId);
  return (
    <div className="call" role="group" aria-label={getToolName(call)}>
      {/* The pending call has exactly what will run. Parsing it would round a long number. */}
      <code>
        {getToolName(call)} {waiting?.arguments ?? JSON.stringify(call.input)}
      </code>
      <strong>{statusOf(call, waiting, outcomes[call.toolCallId])}</strong>
      {waiting?.repeats && <p>The same call was interrupted earlier, and may have taken effect.</p>}
      {call.state === "approval-requested" && waiting && (
        <fieldset disabled={!canDecide}>
          <button onClick={() => decide(call.approval.id, true)}>Approve</button>{" "}
          <button onClick={() => decide(call.approval.id, false)}>Deny</button>
        </fieldset>
      )}
      {call.state === "output-available" && <samp>{JSON.stringify(call.output)}</samp>}
      {call.state === "output-error" && <samp>{call.errorText}</samp>}
    </div>
  );
}

/** What the service has stored comes before what was clicked here, since someone else may have answered first. */
function statusOf(call: Call, waiting: Pending | undefined, outcome: string | null | undefined): string {
  if (outcome) return OUTCOMES[outcome] ?? outcome;
  if (!waiting) return "No result yet";
  if (waiting.kind === "interrupted") return "Outcome unknown. It may have taken effect. Press Stop to go on.";
  if (call.state === "approval-responded") return call.approval.approved ? "Approved" : "Denied";
  return "Waiting";
}
