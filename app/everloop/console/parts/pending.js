// Shows a tool call that waits for a person. Once it is answered, its card keeps its place and says what was decided.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { useDraft } from "../lib/drafts.js";
import { humanize } from "../lib/format.js";
import { announceChange, useResource } from "../lib/resource.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { BLANK_ANSWER, FORMS, Subject } from "./answers.js";
import { SessionLink } from "./session_link.js";
import { RelativeTime } from "./states.js";

const HEADINGS = {
  approval: "Approval needed",
  question: "Question",
  client_tool: "Result needed",
  interrupted: "Interrupted",
  timer: "Waiting for a time",
};

const CHECK_MS = 1000;

// A call that is asked again with other arguments, or after another interruption, is a new question.
const identify = (call) =>
  JSON.stringify([call.session_id, call.tool_call_id, call.kind, call.interruption, call.arguments]);

/**
 * Return a card for each call that has been in `calls` since the page was opened, in the order of their arrival. A card
 * has its `key`, its `call`, `isGone`, and the `place` that was given when it arrived.
 */
export function useCards(calls, place) {
  const cards = useRef([]).current;
  if (!calls) return cards;
  const fresh = new Map(calls.map((call) => [identify(call), call]));
  for (const card of cards.filter(({ isGone }) => !isGone)) {
    card.call = fresh.get(card.identity) ?? card.call;
    card.isGone = !fresh.delete(card.identity);
  }
  for (const [identity, call] of fresh) cards.push({ key: `card ${cards.length}`, identity, call, place });
  return cards;
}

function ownDecision(call, { approve, rerun, arguments: edited, output }) {
  if (approve) return edited ? "You approved it with your changes." : "You approved it.";
  if (approve === false) return call.kind === "approval" ? "You denied it." : "You declined it.";
  if (rerun !== undefined) return rerun ? "You had it run again." : "You left its outcome unknown.";
  return call.kind === "timer" ? "You ended the wait." : `You answered: ${output}`;
}

/** `mayBeMine` is set if this person's answer was sent and never confirmed. */
function othersDecision(call, { is_pending, approved_by, outcome }, mayBeMine) {
  const [refused, elsewhere] = [call.kind === "approval" ? "denied" : "declined", mayBeMine ? "" : " elsewhere"];
  if (is_pending) return "It has changed, and is asked again.";
  if (outcome === "denied") return mayBeMine ? `It was ${refused}.` : `Someone else ${refused} it.`;
  if (outcome === "expired") return "It expired before anyone answered.";
  if (outcome === "cancelled") return "It was stopped, and did not run.";
  if (call.kind === "approval" && approved_by) return `It was approved${elsewhere}, by ${approved_by}.`;
  return call.kind === "timer" ? "The wait is over." : `It was answered or stopped${elsewhere}.`;
}

/**
 * Return true once the service has turned an edit down. It then asks the same question again, perhaps too soon for any
 * list to have been without it, so the card is given up here and the call gets a new one.
 */
function useIsAskedAgain(card, route, wasEdited) {
  const [verdict, setVerdict] = useState(null);
  async function check(api) {
    if (!wasEdited || verdict) return;
    const { is_pending, approved_by, outcome } = await api.get(route);
    if (is_pending || approved_by || outcome) setVerdict({ is_pending });
    if (!is_pending) return;
    card.isGone = true;
    announceChange();
  }
  useResource(check, [wasEdited, verdict], { pollMs: wasEdited && !verdict ? CHECK_MS : undefined });
  return verdict?.is_pending;
}

/** `origin` names the child that made the call, in place of that session's title. */
export function Pending({ sessionId, card, origin, children }) {
  const { call, isGone } = card;
  const route = path`/sessions/${call.child_id ?? sessionId}/calls/${call.tool_call_id}`;
  const draft = useDraft(route, BLANK_ANSWER);
  const [run, busy, failure] = useAction({ draft });
  const [mine, setMine] = useState(null);
  const [unsent, setUnsent] = useState("");
  const [verdict, mayBeMine] = [useRef(), useRef(false)];
  const isClosed = Boolean(mine || (isGone && !busy));
  const isOthers = isClosed && !mine?.decision;
  const progress = useResource(async (api) => isOthers && api.get(route), [isOthers], { onlyInputs: true });
  const isAskedAgain = useIsAskedAgain(card, route, Boolean(mine?.edited));

  useEffect(() => {
    if (!isClosed) return;
    if (isOthers) setUnsent([draft.value.arguments, draft.value.text].filter(Boolean).join("\n\n"));
    draft.discard();
  }, [isClosed]);
  // The control that had the focus is hidden now.
  useLayoutEffect(() => void (mine && verdict.current.focus({ preventScroll: true })), [mine]);

  /** `given` is the answer's fields, or a function that returns them and may throw. */
  const answer = (given) =>
    run(async (api) => {
      const fields = given instanceof Function ? given() : given;
      const answers = [{ tool_call_id: call.tool_call_id, if_arguments: call.arguments, ...fields }];
      try {
        await api.post(path`/sessions/${sessionId}/resume`, { answers, background: true });
        setMine({ decision: ownDecision(call, fields), edited: fields.arguments });
      } catch (error) {
        if (![409, 422].includes(error.status) || (await api.get(route)).is_pending) throw error;
        setMine({ wasLate: true });
      }
    });

  mayBeMine.current ||= failure?.isOutage;
  const others = progress.data ? othersDecision(call, progress.data, mayBeMine.current) : "It no longer waits.";
  const own = isAskedAgain ? "Your changes were not taken as they were, so it is asked again." : mine?.decision;
  const decision = own ?? (mine ? `Your answer came too late. ${others}` : others);
  const heading = call.repeats ? "Repeat of an interrupted call" : (HEADINGS[call.kind] ?? humanize(call.kind));
  const deadline =
    call.expires_at &&
    !isClosed &&
    html`<span>${call.kind === "timer" ? "Ends" : "Expires"} <${RelativeTime} time=${call.expires_at} /></span>`;
  return html`
    <section class="pending ${isClosed ? "closed" : ""}" aria-label="${heading}: ${call.name}" aria-busy=${busy}>
      <header>
        <strong>${isClosed ? heading.replace(" needed", "") : heading}</strong>
        ${call.kind !== "question" && html`<code>${call.name}</code>`}
        <span class="meta">
          ${call.child_id && html`<span>From</span>${origin ?? html`<${SessionLink} id=${call.child_id} />`}`}
          ${deadline}${children}
        </span>
      </header>
      <${Subject} call=${call} edited=${mine?.edited} draft=${!isClosed && draft} />
      <div class="answer">
        <div class="stack tight" inert=${isClosed}>
          <${FORMS[call.kind] ?? FORMS.client_tool} call=${call} draft=${draft} answer=${answer} />
        </div>
        ${isClosed && html`<p ref=${verdict} class="decision" role="status" tabindex="-1">${decision}</p>`}
      </div>
      ${
        unsent &&
        html`<details class="extra">
          <summary>What you had written</summary>
          <pre tabindex="0">${unsent}</pre>
        </details>`
      }
    </section>
  `;
}
