// Shows a tool call: its arguments, its progress, and how it ended.
import { path } from "../lib/api.js";
import { escapeBidi, formatJson } from "../lib/json.js";
import { useResource } from "../lib/resource.js";
import { html, useState } from "../lib/ui.js";
import { Icon } from "../parts/icon.js";
import { Status, statusOfTask } from "../parts/states.js";

const PREVIEW_CHARS = 160;

/** The status of an unfinished call while another waits: its child's, or one that its reply also made. */
function HeldStatus({ sessionId, call }) {
  const { data } = useResource((api) => api.get(path`/sessions/${sessionId}/calls/${call.id}`), [call.id]);
  if (!data || data.is_pending) return html`<${Status} value="waiting" />`;
  const status = data.outcome ?? (data.is_running ? "running" : data.approved_by ? "approved" : "queued");
  return html`<${Status} value=${status} />`;
}

function CallStatus({ session, send, call, result, task }) {
  // A fork or an import has the receipt, and its task stays with the original.
  if (result?.outcome === "waiting")
    return html`<${Status} value=${task ? statusOfTask(task) : "sent_to_the_background"} />`;
  if (result) return html`<${Status} value=${result.outcome} />`;
  if (session.pending.some(({ tool_call_id }) => tool_call_id === call.id)) return html`<${Status} value="waiting" />`;
  if (send?.ended_at) return html`<${Status} value="not_finished" />`;
  if (send?.status === "waiting" || send?.pending.length)
    return html`<${HeldStatus} sessionId=${session.id} call=${call} />`;
  return html`<${Status} value="running" />`;
}

const Section = ({ title, text }) =>
  text != null &&
  html`<h2>${title}</h2>
    <pre tabindex="0">${formatJson(text)}</pre>`;

/** Its arguments and result can be large, so they are rendered only when it is open. */
export function ToolCall({ progress, ...rest }) {
  const { call, result, task } = rest;
  const [isOpen, setIsOpen] = useState(false);
  const ranWith = result?.edit?.after ?? call?.arguments ?? "{}";
  return html`
    <details class="tool" onToggle=${(event) => setIsOpen(event.target.open)}>
      <summary>
        <${Icon} name="chevron" /><code>${call?.name ?? "result"}</code>
        <span class="name">${ranWith !== "{}" && escapeBidi(ranWith.slice(0, PREVIEW_CHARS))}</span>
        ${result?.edit && html`<span class="tag">edited</span>`}
        <${CallStatus} ...${rest} />
      </summary>
      ${
        isOpen &&
        html`
          <${Section} title="Arguments" text=${call?.arguments} />
          <${Section} title="As ${result?.edit?.by} changed them" text=${result?.edit?.after} />
          <${Section} title="Result" text=${task?.result?.text ?? result?.text} />
        `
      }
    </details>
    ${progress && !result && html`<p class="aside progress" role="status"><span class="clamped">${progress}</span></p>`}
  `;
}
