import { useChat } from "@ai-sdk/react";
import { lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { useEffect, useState } from "react";

import { abort, loadHistory, transport, watch, type History } from "./everloop";
import { Part } from "./Part";

export function Chat({ id, loaded }: { id: string; loaded: History }) {
  const [failure, setFailure] = useState<Error>();
  const { messages, setMessages, sendMessage, resumeStream, addToolApprovalResponse, status } = useChat({
    id,
    transport,
    messages: loaded.messages,
    resume: true,
    onError: setFailure,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const busy = status === "submitted" || status === "streaming";
  const [input, setInput] = useState("");

  // A timer, another tab or an operator may move the session on. Catch up whenever this tab is idle.
  const [changes, setChanges] = useState(0);
  const [shown, setShown] = useState(0);
  useEffect(() => watch(id, loaded.cursor, () => setChanges((count) => count + 1), setFailure), [id, loaded]);
  useEffect(() => {
    if (busy || shown === changes) return;
    let wanted = true;
    loadHistory(id).then((history) => {
      if (!wanted) return;
      setMessages(history.messages);
      setShown(changes);
      resumeStream();
    }, setFailure);
    return () => void (wanted = false);
  }, [id, busy, changes, shown, setMessages, resumeStream]);

  function submit(event: React.SyntheticEvent) {
    event.preventDefault();
    if (busy || !input.trim()) return;
    sendMessage({ text: input });
    setInput("");
    setFailure(undefined);
  }

  return (
    <main>
      <div className="log">
        <div role="log">
          {messages.map((message) => (
            <article key={message.id} className={message.role}>
              {message.parts.map((part, position) => (
                <Part key={position} part={part} decide={addToolApprovalResponse} />
              ))}
            </article>
          ))}
          {failure && <p role="alert">{failure.message}</p>}
        </div>
      </div>
      <form onSubmit={submit}>
        <input aria-label="Message" placeholder="Message" value={input} onChange={(e) => setInput(e.target.value)} autoFocus />
        {busy ? (
          <button key="stop" type="button" onClick={() => abort(id).catch(setFailure)}>
            Stop
          </button>
        ) : (
          <button key="send">Send</button>
        )}
      </form>
    </main>
  );
}
