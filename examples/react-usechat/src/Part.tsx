import { getToolName, isToolUIPart, type ChatAddToolApproveResponseFunction, type UIMessage } from "ai";

type Props = { part: UIMessage["parts"][number]; decide: ChatAddToolApproveResponseFunction };

export function Part({ part, decide }: Props) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "reasoning") return <p className="reasoning">{part.text}</p>;
  if (!isToolUIPart(part)) return null;
  return (
    <div className="tool">
      <code>
        {getToolName(part)} {JSON.stringify(part.input)}
      </code>
      {part.state === "approval-requested" && (
        <div>
          <button onClick={() => decide({ id: part.approval.id, approved: true })}>Approve</button>{" "}
          <button onClick={() => decide({ id: part.approval.id, approved: false })}>Deny</button>
        </div>
      )}
      {part.state === "output-available" && <samp>{JSON.stringify(part.output)}</samp>}
      {part.state === "output-error" && <samp>{part.errorText}</samp>}
      {part.state === "output-denied" && <samp>Denied.</samp>}
    </div>
  );
}
