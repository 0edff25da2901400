import type { UIMessage } from "ai";
import { useEffect, useState } from "react";

import type { Opened } from "./everloop";
import { Failure, isGone } from "./Failure";
import { Part } from "./Part";
import { useSession } from "./useSession";

export function Chat({ opened }: { opened: Opened }) {
  const session = useSession(opened);
  const { send, outcomes, draft, busy, waiting, question, failure, lost, decide, showEarlier } = session;
  const pending = send?.pending ?? [];
  const isUnderWay = send?.status === "running" || send?.status === "waiting";
  const canSend = !busy && !lost && (question || !(isUnderWay || waiting.length));
  // When the cards change, a click that is on its way, or the second of a double click, is meant for another call.
  const canDecide = useHasSettled(JSON.stringify([waiting.map((call) => call.toolCallId), pending])) && !lost;

  function submit(event: React.SyntheticEvent) {
    event.preventDefault();
    if (canSend && draft.text.trim()) session.say();
  }

  if (isGone(failure)) return <Failure error={failure} />;
  return (
    <main>
      <div className="log">
        <div role="log">
          {showEarlier && <button onClick={showEarlier}>Show earlier messages</button>}
          {session.messages.map((message) => (
            <article key={message.id} className={message.role}>
              {message.parts.map((part, position) => (
                <Part key={position} part={part} calls={{ pending, outcomes, canDecide, decide }} />
              ))}
              {wasStopped(message) && <em>Stopped.</em>}
            </article>
          ))}
          {send?.status === "failed" && <p role="alert">The reply failed: {send.error?.message}</p>}
          {lost && <p role="alert">Reconnecting… {lost.message}</p>}
          {!lost && failure && <Failure error={failure} />}
          {!lost && !failure && draft.unsent && <p role="alert">Your message has not arrived. Send it again.</p>}
        </div>
      </div>
      <form onSubmit={submit}>
        <input
          aria-label="Message"
          placeholder={question ? "Your answer" : waiting.length ? "Approve or deny first" : "Message"}
          value={draft.text}
          onChange={(event) => draft.type(event.target.value)}
          autoComplete="off"
          autoFocus
        />
        {/* Each button keeps its place, so that a double click on Send cannot land on Stop. */}
        <button disabled={!canSend}>Send</button>
        <button type="button" disabled={!isUnderWay} onClick={({ detail }) => detail > 1 || session.stop()}>
          Stop
        </button>
      </form>
    </main>
  );
}

function wasStopped({ metadata }: UIMessage): boolean {
  return (metadata as { status?: string } | undefined)?.status === "aborted";
}

/** Return whether a value has stayed the same for longer than a double click takes. */
function useHasSettled(value: string): boolean {
  const [settled, setSettled] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 600);
    return () => clearTimeout(timer);
  }, [value]);
  return settled === value;
}
