// Shows that a send waits for a provider that is out.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { humanize } from "../lib/format.js";
import { html } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { RelativeTime } from "../parts/states.js";

export function Parked({ send }) {
  const [run, busy] = useAction({ isSafeToRepeat: true });
  const { error, model, deadline } = send.parked;
  const tryNow = (api) =>
    api.post(path`/sessions/${send.session_id}/resume`, { send_index: send.index, background: true });
  return html`
    <div class="fault" role="status">
      <${Icon} name="clock" /><span
        ><strong>Waiting for ${model}: ${humanize(error.code)}.</strong> ${error.message} The send goes on by itself, or
        fails <${RelativeTime} time=${deadline} />.</span
      >
      ${send.status === "running" && html`<${Button} busy=${busy} onClick=${() => run(tryNow)}>Try now<//>`}
    </div>
  `;
}
