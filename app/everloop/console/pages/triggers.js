// The pages that list the triggers, and what became of one trigger's deliveries.
import { path } from "../lib/api.js";
import { useList } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { RadioGroup } from "../parts/controls.js";
import { Empty, Loaded, RelativeTime, rows, Status } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";

const POLL_MS = 4000;
const STATUSES = { "": "All", accepted: "Accepted", ignored: "Ignored", refused: "Refused" };

export const Triggers = ({ id }) => (id ? html`<${Deliveries} name=${id} />` : html`<${List} />`);

function List() {
  const triggers = useList("/triggers", {}, POLL_MS);
  const empty = html`<${Empty} icon="bolt" title="No triggers"
    >A trigger turns a signed webhook into an event in a session. Make one with PUT /v1/triggers/NAME.<//
  >`;
  return html`
    <${TopBar} title="Triggers" />
    <div class="page"><${Loaded} resource=${triggers} empty=${empty}>${rows(triggerRow)}<//></div>
  `;
}

function Deliveries({ name }) {
  const [status, setStatus] = useState("");
  const deliveries = useList(path`/triggers/${name}/deliveries`, status ? { status } : {}, POLL_MS);
  const empty = html`<${Empty} icon="bolt" title="No deliveries">Those of the last week are listed here.<//>`;
  return html`
    <${TopBar} title="Deliveries to ${name}" />
    <div class="page">
      <${RadioGroup} label="Outcome" options=${STATUSES} value=${status} onChange=${setStatus} />
      <${Loaded} resource=${deliveries} empty=${empty}>${rows(deliveryRow)}<//>
    </div>
  `;
}

const triggerRow = (trigger) => html`
  <li key=${trigger.name}>
    <div>
      <a class="name" href=${link("triggers", trigger.name)}>${trigger.name}</a>
      <p class="clamped"><code>${trigger.path}</code></p>
      <span class="meta wraps"><span>${trigger.scheme}</span><span>to ${trigger.agent}</span></span>
    </div>
  </li>
`;

const deliveryRow = ({ status, reason, session_id, send_index, sender_id, created_at }) => html`
  <li>
    <div>
      ${
        session_id
          ? html`<a class="name" href=${link("sessions", session_id)}>${session_id}</a>`
          : html`<p class="clamped">${reason ?? "An earlier copy has made its event."}</p>`
      }
      <span class="meta wraps">
        ${send_index && html`<span>send ${send_index}</span>`}${sender_id && html`<span>${sender_id}</span>`}
        <${RelativeTime} time=${created_at} />
      </span>
    </div>
    <${Status} value=${status} />
  </li>
`;
