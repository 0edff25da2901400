// The text in the box, and the last message until it is known to be stored. Both outlive a reload.
import { useCallback, useEffect, useState } from "react";

/** `id` is the message's, which is also its idempotency key. For an answer, it is the question's. */
export type Submitted = { text: string; id: string; isAnswer: boolean };
type Draft = { text: string; submitted?: Submitted; isBack?: boolean };

/** `wasStored` tells whether a message from before the reload is in the history. */
export function useDraft(chatId: string, wasStored: (submitted: Submitted) => boolean) {
  const name = `draft ${chatId}`;
  const [draft, setDraft] = useState(() => checked(JSON.parse(sessionStorage.getItem(name) ?? '{"text": ""}'), wasStored));
  useEffect(() => sessionStorage.setItem(name, JSON.stringify(draft)), [name, draft]);
  return {
    text: draft.text,
    /** The message that has come back into the box, unless it has been edited. */
    unsent: draft.isBack && draft.submitted?.text === draft.text.trim() ? draft.submitted : undefined,
    type: (text: string) => setDraft((old) => ({ ...old, text })),
    submit: (submitted: Submitted) => setDraft({ text: "", submitted }),
    confirm: () => setDraft((old) => (old.isBack ? old : { text: old.text })),
    check: useCallback((isStored: typeof wasStored) => setDraft((old) => checked(old, isStored)), []),
  };
}

/** Forget a message that is stored. Put any other back in the box, and keep its id, since it may yet arrive. */
function checked(draft: Draft, isStored: (submitted: Submitted) => boolean): Draft {
  const { text, submitted, isBack } = draft;
  if (!submitted) return draft;
  if (isStored(submitted)) return { text: isBack && text.trim() === submitted.text ? "" : text };
  return isBack ? draft : { text: `${submitted.text} ${text}`.trim(), submitted, isBack: true };
}
