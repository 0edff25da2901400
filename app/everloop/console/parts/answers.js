// What each kind of pending call shows, and the form that answers it.
import { escapeBidi, formatJson, parseJsonObject, tryParseJson } from "../lib/json.js";
import { html } from "../lib/ui.js";
import { Button, Checkbox, submitTo } from "./controls.js";

export const BLANK_ANSWER = { text: "", arguments: null, remember: false, failed: false };

const REMEMBER_LABELS = {
  true: "Approve this tool for the rest of the session",
  arguments: "Approve these exact arguments for the rest of the session",
};
const DIFF_LINES = { "+": "added", "-": "removed", "@": "place" };

const Arguments = ({ text }) => html`<pre tabindex="0" role="group" aria-label="Arguments">${formatJson(text)}</pre>`;

const Preview = ({ text }) => html`
  <pre class="diff" tabindex="0" role="group" aria-label="Preview">
    ${escapeBidi(text)
      .trimEnd()
      .split("\n")
      .map((line) => html`<span class=${DIFF_LINES[line[0]]}>${line}${"\n"}</span>`)}
  </pre>
`;

/** What the person is asked about. `edited` is the arguments that they approved in place of the call's. */
export function Subject({ call, edited, draft }) {
  if (call.kind === "timer") return null;
  if (call.kind === "question") return html`<p class="question">${String(tryParseJson(call.arguments)?.question)}</p>`;
  if (edited) return html`<${Arguments} text=${JSON.stringify(edited)} />`;
  if (draft && draft.value.arguments !== null) {
    const rows = Math.min(formatJson(call.arguments).split("\n").length, 14);
    const props = { rows, spellcheck: false, ...draft.field("arguments") };
    return html`<textarea class="code" aria-label="Edited arguments" ...${props} />`;
  }
  const exact = html`<${Arguments} text=${call.arguments} />`;
  if (call.kind === "interrupted")
    return html`<p>This call was interrupted. It may or may not have taken effect.</p>
      ${exact}`;
  if (!call.preview) return exact;
  return html`
    <${Preview} text=${call.preview} />
    <details class="extra" open=${Boolean(call.repeats)}>
      <summary>Exact arguments</summary>
      ${exact}
    </details>
  `;
}

const TextInput = ({ draft, label, ...rest }) =>
  html`<input aria-label=${label} placeholder=${label} autocomplete="off" ...${draft.field("text")} ...${rest} />`;

const Decline = ({ answer }) => html`<${Button} kind="quiet" onClick=${() => answer({ approve: false })}>Decline<//>`;

/** Pressing Enter in the reason field denies the call. Only the Approve button approves it. */
function Approval({ call, draft, answer }) {
  const isEditing = draft.value.arguments !== null;
  const approval = () => {
    if (!isEditing) return { approve: true, ...(draft.value.remember && { remember: call.remember }) };
    if (!draft.value.arguments.trim()) throw new Error("The arguments are empty. Write {} for none.");
    return { approve: true, arguments: parseJsonObject(draft.value.arguments, "What you wrote") };
  };
  const toggleEditing = () => draft.change({ arguments: isEditing ? null : formatJson(call.arguments) });
  return html`
    <form class="actions" onSubmit=${submitTo(() => answer({ approve: false, reason: draft.value.text || null }))}>
      <${Button} kind="primary" icon="check" onClick=${() => answer(approval)}>
        ${isEditing ? "Approve with changes" : "Approve"}
      <//>
      <${Button} type="submit">Deny<//>
      ${
        call.edit_by &&
        html`<${Button} kind="quiet" icon="edit" onClick=${toggleEditing}>
          ${isEditing ? "Undo changes" : "Edit arguments"}
        <//>`
      }
      <${TextInput} draft=${draft} label="Reason for denying (optional)" />
    </form>
    ${
      call.remember &&
      html`<${Checkbox}
        label=${REMEMBER_LABELS[call.remember]}
        disabled=${isEditing}
        ...${draft.checkbox("remember")}
      />`
    }
  `;
}

function Question({ call, draft, answer }) {
  const { options } = tryParseJson(call.arguments) ?? {};
  return html`
    ${
      options?.length > 0 &&
      html`<div class="actions">
        ${options.map((option) => html`<${Button} onClick=${() => answer({ output: option })}>${String(option)}<//>`)}
      </div>`
    }
    <form class="actions" onSubmit=${submitTo(() => answer({ output: draft.value.text }))}>
      <${TextInput} draft=${draft} label="Your answer" required />
      <${Button} type="submit" kind="primary">Answer<//>
      <${Decline} answer=${answer} />
    </form>
  `;
}

const Timer = ({ answer }) => html`
  <div class="actions"><${Button} onClick=${() => answer({ output: null })}>Go on now<//></div>
`;

const ClientTool = ({ draft, answer }) => html`
  <form
    class="stack tight"
    onSubmit=${submitTo(() => answer({ output: draft.value.text, is_error: draft.value.failed }))}
  >
    <textarea
      class="code"
      rows="2"
      aria-label="Result"
      placeholder="The result, as text or JSON"
      required
      ...${draft.field("text")}
    />
    <div class="actions">
      <${Button} type="submit" kind="primary">Send result<//>
      <${Decline} answer=${answer} />
      <${Checkbox} label="It is an error" ...${draft.checkbox("failed")} />
    </div>
  </form>
`;

const Interrupted = ({ call, draft, answer }) => html`
  <div class="actions">
    <${Button} onClick=${() => answer({ rerun: true, interruption: call.interruption })}>Run it again<//>
    <${Button} onClick=${() => answer({ rerun: false, interruption: call.interruption })}>Leave it unknown<//>
  </div>
  <form class="actions" onSubmit=${submitTo(() => answer({ output: draft.value.text }))}>
    <${TextInput} draft=${draft} label="Or the outcome that you found" required />
    <${Button} type="submit">Send outcome<//>
  </form>
`;

export const FORMS = {
  approval: Approval,
  question: Question,
  timer: Timer,
  client_tool: ClientTool,
  interrupted: Interrupted,
};
