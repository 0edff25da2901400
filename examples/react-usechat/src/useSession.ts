// `useChat`, kept in step with the stored session.
import { useChat } from "@ai-sdk/react";
import {
  generateId,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasAllApprovals,
  lastAssistantMessageIsCompleteWithToolCalls as hasAllOutputs,
  type UIMessage,
} from "ai";
import type { SessionEvent } from "everloop-client";
import { useEffect, useReducer, useRef, useState } from "react";

import { abort, loadHistory, transport, watch, type Opened } from "./everloop";
import { isOpenQuestion } from "./Part";
import { useDraft, type Submitted } from "./useDraft";

export function useSession(opened: Opened) {
  const { id } = opened;
  const draft = useDraft(id, isStoredIn(opened.messages));
  const [send, setSend] = useState(opened.send);
  const [outcomes, setOutcomes] = useState(opened.outcomes);
  const [failure, setFailure] = useState<Error>();
  const [lost, setLost] = useState<Error>();
  const [changes, catchUp] = useReducer((count: number) => count + 1, 0);
  const hasPosted = useRef(false);
  const chat = useChat({
    id,
    transport,
    messages: opened.messages,
    resume: opened.send?.status === "running",
    onError: (error) => setFailure(refusalIn(error)),
    onFinish({ isError }) {
      if (!hasPosted.current) return;
      hasPosted.current = false;
      // After an error, the page may show a message or a decision that the service does not have.
      if (isError) catchUp();
      else draft.confirm();
    },
    sendAutomaticallyWhen: (now) => !waitingIn(now.messages).length && (hasAllApprovals(now) || hasAllOutputs(now)),
  });
  const { messages, setMessages, resumeStream } = chat;
  const busy = chat.status === "submitted" || chat.status === "streaming";

  useEffect(() => {
    function onEvent(event: SessionEvent) {
      if (event.type === "message.created") {
        const { tool_call_id, outcome } = event.message;
        if (tool_call_id) setOutcomes((known) => ({ ...known, [tool_call_id]: outcome }));
      } else if ("send" in event) {
        const { send } = event;
        setSend((known) => (send.started_at || (send.error && known?.ended_at !== null) ? send : known));
        catchUp();
      }
    }
    function onBack() {
      setLost(undefined);
      setFailure(undefined);
      catchUp();
    }
    return watch(id, opened.cursor, { onEvent, onLost: setLost, onBack, onError: setFailure });
  }, [id, opened]);

  // A timer, another tab or an operator may move the session on. Catch up whenever this tab is idle.
  const [shown, setShown] = useState({ changes, pages: 1, hasEarlier: opened.hasEarlier });
  const [pages, setPages] = useState(1);
  const { check } = draft;
  const isRunning = send?.status === "running";
  useEffect(() => {
    if (busy || (shown.changes === changes && shown.pages === pages)) return;
    let wanted = true;
    loadHistory(id, pages).then(({ messages, outcomes, hasEarlier }) => {
      if (!wanted) return;
      setMessages(messages);
      setOutcomes((known) => ({ ...known, ...outcomes }));
      setShown({ changes, pages, hasEarlier });
      check(isStoredIn(messages));
      // A rejoin that finds no reply makes `useChat` idle, even if a new message is on its way by then.
      if (isRunning) resumeStream();
    }, setFailure);
    return () => void (wanted = false);
  }, [id, busy, isRunning, changes, pages, shown, setMessages, resumeStream, check]);

  const waiting = waitingIn(messages);
  const question = waiting.find(isOpenQuestion);

  function beforePosting() {
    setFailure(undefined);
    hasPosted.current = true;
  }

  /** Answer the model's question with the box's text if one waits, and otherwise send it as a message. */
  function say() {
    const text = draft.text.trim();
    const submitted = draft.unsent ?? { text, id: question?.toolCallId ?? generateId(), isAnswer: Boolean(question) };
    beforePosting();
    draft.submit(submitted);
    if (submitted.isAnswer) chat.addToolOutput({ tool: "ask_user", toolCallId: submitted.id, output: text });
    else chat.sendMessage({ id: submitted.id, role: "user", parts: [{ type: "text", text }] });
  }

  function decide(approvalId: string, approved: boolean) {
    beforePosting();
    chat.addToolApprovalResponse({ id: approvalId, approved });
  }

  const stop = () => abort(id).catch(setFailure);
  const showEarlier = shown.hasEarlier ? () => setPages(shown.pages + 1) : undefined;
  return { messages, send, outcomes, draft, busy, waiting, question, failure, lost, say, decide, stop, showEarlier };
}

/** Return the approvals and the questions that wait for the user. */
function waitingIn(messages: UIMessage[]) {
  return (messages.at(-1)?.parts ?? [])
    .filter(isToolUIPart)
    .filter((part) => part.state === "approval-requested" || isOpenQuestion(part));
}

function isStoredIn(stored: UIMessage[]) {
  return ({ id, isAnswer }: Submitted) =>
    isAnswer ? !waitingIn(stored).some((part) => part.toolCallId === id) : stored.some((message) => message.id === id);
}

/**
 * When a request is refused, `useChat` makes the whole body of the response its error's message. Its other errors are
 * a lost connection or a failed send, which are shown from the session's events for just as long as they last.
 */
function refusalIn({ message }: Error): Error | undefined {
  try {
    return new Error(JSON.parse(message).detail);
  } catch {
    return undefined;
  }
}
