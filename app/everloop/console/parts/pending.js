// Shows a tool call that waits for a person, with the form that answers it.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { escapeBidi, formatJson, humanize, tryParseJson } from "../lib/format.js";
import { link } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Button, Checkbox, withFormFields } from "./controls.js";
import { RelativeTime } from "./states.js";

const HEADINGS = {
  approval: "Approval needed",
  question: "Question",
  client_tool: "Result needed",
  interrupted: "Interrupted",
  timer: "Waiting for a time",
};
const REMEMBER_LABELS = {
  true: "Approve this tool for the rest of the session",
  arguments: "Approve these exact arguments for the rest of the session",
};
const DIFF_LINES = { "+": "added", "-": "removed", "@": "place" };

export function Pending({ sessionId, call, children }) {
  const [run, busy] = useAction();
  const answer = (fields) =>
    run((api) =>
      api.post(path`/sessions/${sessionId}/resume`, {
        answers: [{ tool_call_id: call.tool_call_id, ...fields }],
        background: true,
      }),
    );
  const Body = { approval: Approval, question: Question, interrupted: Interrupted, timer: Timer }[call.kind] ?? ClientTool;
  const heading = call.repeats ? "Repeat of an interrupted call" : (HEADINGS[call.kind] ?? humanize(call.kind));
  return html`
    <section class="pending" aria-label="${heading}: ${call.name}" aria-busy=${busy}>
      <header>
        <strong>${heading}</strong>
        ${call.kind !== "question" && html`<code>${call.name}</code>`}
        <span class="meta"
          >${call.child_id && html`<a href=${link("sessions", call.child_id)}>From a child</a>`}${call.expires_at && html`<span>${call.kind === "timer" ? "Ends" : "Expires"} <${RelativeTime} time=${call.expires_at} /></span>`}${children}</span
        >
      </header>
      <${Body} call=${call} answer=${answer} />
    </section>
  `;
}

const Arguments = ({ call }) => html`<pre tabindex="0" aria-label="Arguments">${formatJson(call.arguments)}</pre>`;

const Preview = ({ text }) => html`
  <pre class="diff" tabindex="0" aria-label="Preview">
    ${escapeBidi(text)
      .trimEnd()
      .split("\n")
      .map((line) => html`<span class=${DIFF_LINES[line[0]]}>${line}${"\n"}</span>`)}
  </pre>
`;

/** Pressing Enter in the reason field denies the call. Only the Approve button approves it. */
function Approval({ call, answer }) {
  const approve = (event) =>
    answer({ approve: true, ...(event.currentTarget.form.remember?.checked && { remember: call.remember }) });
  return html`
    ${
      call.preview
        ? html`<${Preview} text=${call.preview} />
            <details class="extra" open=${Boolean(call.repeats)}>
              <summary>Exact arguments</summary>
              <${Arguments} call=${call} />
            </details>`
        : html`<${Arguments} call=${call} />`
    }
    <form
      class="stack tight"
      onSubmit=${withFormFields(({ reason }) => answer({ approve: false, reason: reason || null }))}
    >
      <div class="actions">
        <${Button} kind="primary" icon="check" onClick=${approve}>Approve<//>
        <${Button} type="submit">Deny<//>
        <input
          name="reason"
          aria-label="Reason for denying"
          placeholder="Reason for denying (optional)"
          autocomplete="off"
        />
      </div>
      ${call.remember && html`<${Checkbox} name="remember" label=${REMEMBER_LABELS[call.remember]} />`}
    </form>
  `;
}

function Question({ call, answer }) {
  const { question, options } = tryParseJson(call.arguments) ?? {};
  return html`
    <p class="question">${String(question)}</p>
    ${
      options?.length > 0 &&
      html`<div class="actions">
        ${options.map((option) => html`<${Button} onClick=${() => answer({ output: option })}>${String(option)}<//>`)}
      </div>`
    }
    <form class="actions" onSubmit=${withFormFields(({ output }) => answer({ output }))}>
      <input name="output" aria-label="Your answer" placeholder="Your answer" required autocomplete="off" />
      <${Button} type="submit" kind="primary">Answer<//>
      <${Button} kind="quiet" onClick=${() => answer({ approve: false })}>Decline<//>
    </form>
  `;
}

const Timer = ({ answer }) => html`
  <div class="actions"><${Button} onClick=${() => answer({ output: null })}>Go on now<//></div>
`;

const ClientTool = ({ call, answer }) => html`
  <${Arguments} call=${call} />
  <form
    class="stack tight"
    onSubmit=${withFormFields(({ output, failed }) => answer({ output, is_error: Boolean(failed) }))}
  >
    <textarea
      name="output"
      class="code"
      rows="2"
      aria-label="Result"
      placeholder="The result, as text or JSON"
      required
    />
    <div class="actions">
      <${Button} type="submit" kind="primary">Send result<//>
      <${Button} kind="quiet" onClick=${() => answer({ approve: false })}>Decline<//>
      <${Checkbox} name="failed" label="It is an error" />
    </div>
  </form>
`;

const Interrupted = ({ call, answer }) => html`
  <p>This call was interrupted. It may or may not have taken effect.</p>
  <${Arguments} call=${call} />
  <div class="actions">
    <${Button} onClick=${() => answer({ rerun: true, interruption: call.interruption })}>Run it again<//>
    <${Button} onClick=${() => answer({ rerun: false, interruption: call.interruption })}>Leave it unknown<//>
  </div>
  <form class="actions" onSubmit=${withFormFields(({ output }) => answer({ output }))}>
    <input name="output" aria-label="The outcome that you found" placeholder="Or the outcome that you found" required />
    <${Button} type="submit">Send outcome<//>
  </form>
`;
