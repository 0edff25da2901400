// The inspector's panel that lists, adds, pauses, fires and deletes a session's timers.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { useDraft } from "../lib/drafts.js";
import { number, textOf } from "../lib/format.js";
import { useList } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { Button, Checkbox, Field, IconButton, RadioGroup } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { Empty, Loaded, RelativeTime } from "../parts/states.js";

const KINDS = { delay_seconds: "After a delay", at: "At a time", every_seconds: "Repeating", cron: "Cron" };
const SET_BY = { model: "set by the model", user: "set by the user" };
const PAUSED = { user: "paused by the user", import: "paused since its import", restore: "paused since a restore" };
const POLL_MS = 10_000;

export function Timers({ session, route }) {
  const timers = useList(`${route}/timers`, {}, POLL_MS);
  const [adding, setAdding] = useState(false);
  const empty = html`<${Empty} icon="clock" title="No timers"
    >A timer wakes this session with an input, even if nobody has it open.<//
  >`;
  return html`
    <div class="actions spread">
      <h2>Timers</h2>
      <${Button} icon="plus" onClick=${() => setAdding(true)}>Add a timer<//>
    </div>
    <${Loaded} resource=${timers} empty=${empty}>
      ${(found) =>
        html`<ul class="rows">
          ${found.map((timer) => html`<${Row} key=${timer.id} route=${route} timer=${timer} />`)}
        </ul>`}
    <//>
    ${adding && html`<${NewTimer} session=${session} route=${route} onClose=${() => setAdding(false)} />`}
  `;
}

function Row({ route, timer }) {
  const [run] = useAction({ isSafeToRepeat: true });
  const [fire] = useAction();
  const timerRoute = route + path`/timers/${timer.id}`;
  const zone = timer.follows_session ? `${timer.timezone}, as the session` : timer.timezone;
  const facts = [
    timer.cron ? `${timer.cron} (${zone})` : timer.every_seconds ? `every ${number(timer.every_seconds)} s` : "once",
    timer.jitter_seconds && `jitter ${number(timer.jitter_seconds)} s`,
    timer.new_session && "opens a new session",
    timer.public && "open to the user",
    timer.unattended && "unattended",
    SET_BY[timer.created_by],
  ];
  return html`
    <li>
      <div>
        <p class="clamped strong">${timer.name && html`<code>${timer.name}</code>${" "}`}${textOf(timer.input)}</p>
        <span class="meta wraps">
          ${timer.paused && html`<span class="status wait">${PAUSED[timer.paused_by] ?? "paused"}</span>`}
          <${RelativeTime} time=${timer.next_at} />
          ${facts.filter(Boolean).map((fact) => html`<span>${fact}</span>`)}
          ${timer.last_session && html`<a href=${link("sessions", timer.last_session)}>Last run</a>`}
        </span>
      </div>
      <${IconButton}
        icon=${timer.paused ? "clock" : "pause"}
        label=${timer.paused ? "Unpause the timer" : "Pause the timer"}
        onClick=${() => run((api) => api.post(`${timerRoute}/${timer.paused ? "unpause" : "pause"}`))}
      />
      <${IconButton} icon="play" label="Fire now" onClick=${() => fire((api) => api.post(`${timerRoute}/fire`))} />
      <${IconButton} icon="trash" label="Delete the timer" onClick=${() => run((api) => api.delete(timerRoute))} />
    </li>
  `;
}

function NewTimer({ session, route, onClose }) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const blank = {
    input: "",
    name: "",
    kind: "delay_seconds",
    seconds: "60",
    at: "",
    cron: "",
    timezone: session.timezone ? "" : timeZone,
    jitter: "",
    newSession: false,
    isPublic: false,
    cancel: false,
    unattended: false,
  };
  const draft = useDraft(`${route}/timers/new`, blank);
  const { kind } = draft.value;
  function schedule({ seconds, at, cron, timezone }) {
    if (kind === "cron") return { cron: cron.trim(), timezone: timezone.trim() || null };
    if (kind !== "at") return { [kind]: Number(seconds) };
    if (new Date(at) < Date.now()) throw new Error("That time has passed. Choose a later one.");
    return { at: new Date(at).toISOString() };
  }
  async function create(api, value) {
    const name = value.name?.trim();
    const timer = {
      input: value.input,
      ...schedule(value),
      jitter_seconds: Number(value.jitter || 0),
      new_session: value.newSession,
      public: value.isPublic,
      cancel_on_user_input: value.cancel,
      unattended: value.unattended,
    };
    return name ? api.put(route + path`/timers/${name}`, timer) : api.post(`${route}/timers`, timer);
  }
  return html`
    <${FormDialog} title="Add a timer" action="Add" draft=${draft} onSubmit=${create} onClose=${onClose}>
      <${Field}
        label="Input"
        as="textarea"
        rows="2"
        required
        placeholder="Check whether the parcel has arrived."
        ...${draft.field("input")}
      />
      <${RadioGroup} label="When" options=${KINDS} value=${kind} onChange=${(kind) => draft.change({ kind })} />
      ${kind.endsWith("seconds") && html`<${Field} label="Seconds" type="number" min="0" step="any" required ...${draft.field("seconds")} />`}
      ${kind === "at" && html`<${Field} label="Time" type="datetime-local" required hint="In ${timeZone}." ...${draft.field("at")} />`}
      ${
        kind === "cron" &&
        html`<div class="pair">
          <${Field} label="Cron line" class="code" placeholder="30 9 * * MON-FRI" required ...${draft.field("cron")} />
          <${Field}
            label="Time zone"
            placeholder="The session's (${session.timezone ?? "UTC"})"
            ...${draft.field("timezone")}
          />
        </div>`
      }
      <div class="pair">
        <${Field}
          label="Name"
          class="code"
          hint="Optional. It replaces any timer of that name."
          ...${draft.field("name")}
        />
        <${Field}
          label="Jitter"
          type="number"
          min="0"
          step="any"
          hint="The longest delay, in seconds."
          ...${draft.field("jitter")}
        />
      </div>
      <${Checkbox} label="Open a new session for each run" ...${draft.checkbox("newSession")} />
      <${Checkbox} label="Let the user see and cancel it" ...${draft.checkbox("isPublic")} />
      <${Checkbox} label="Cancel it when the user next writes" ...${draft.checkbox("cancel")} />
      <${Checkbox} label="Decline its questions and approvals at once" ...${draft.checkbox("unattended")} />
    <//>
  `;
}
