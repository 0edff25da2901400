// Says how a send ended, unless it simply completed.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { humanize } from "../lib/format.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";

export function Ending({ send, isLast }) {
  const [run, busy] = useAction();
  const resume = (api) =>
    api.post(path`/sessions/${send.session_id}/resume`, { send_index: send.index, background: true });
  if (send.status === "aborted") return html`<p class="aside"><${Icon} name="stop" />Aborted: ${send.abort_reason}</p>`;
  if (send.status === "failed") {
    return html`
      <div class="fault">
        <${Icon} name="alert" /><span
          ><strong>Failed: ${humanize(send.error.code)}.</strong> ${send.error.message}</span
        >
        ${isLast && send.source !== "parent" && html`<${Button} busy=${busy} onClick=${() => run(resume)}>Resume<//>`}
      </div>
    `;
  }
  const early = send.stop_reason && send.stop_reason !== "end_turn";
  return early && html`<p class="aside"><${Icon} name="alert" />Ended early: ${humanize(send.stop_reason)}</p>`;
}
