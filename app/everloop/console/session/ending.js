// Says how a send ended, unless it simply completed.
import { path } from "../lib/api.js";
import { humanize } from "../lib/format.js";
import { useResource } from "../lib/resource.js";
import { html } from "../lib/ui.js";
import { Icon } from "../parts/icon.js";
import { ResumeSend } from "../parts/resume.js";

export function Ending({ send, isLast }) {
  if (send.status === "aborted") return html`<p class="aside"><${Icon} name="stop" />Aborted: ${send.abort_reason}</p>`;
  if (send.status === "failed") {
    return html`
      <div class="fault">
        <${Icon} name="alert" /><span
          ><strong>Failed: ${humanize(send.error.code)}.</strong> ${send.error.message}</span
        >
        ${isLast && send.source !== "parent" && html`<${Resume} send=${send} />`}
      </div>
    `;
  }
  if (send.stop_reason === "passed") return html`<p class="aside">Passed</p>`;
  if (send.stop_reason === "deferred") return html`<p class="aside">Moved to the background, to make way</p>`;
  const early = send.stop_reason && send.stop_reason !== "end_turn";
  return early && html`<p class="aside"><${Icon} name="alert" />Ended early: ${humanize(send.stop_reason)}</p>`;
}

function Resume({ send }) {
  const agent = useResource(async (api) => send.agent && api.get(path`/agents/${send.agent}`), [send.agent]);
  return html`<div class="actions"><${ResumeSend} send=${send} latest=${agent.data?.version} /></div>`;
}
