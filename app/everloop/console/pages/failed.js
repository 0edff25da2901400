// The page that lists failed sends, and resumes one or all of them.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { count, humanize } from "../lib/format.js";
import { useList, useResource } from "../lib/resource.js";
import { html, useState } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { SessionLink } from "../parts/session_link.js";
import { Empty, Loaded, RelativeTime } from "../parts/states.js";
import { useToast } from "../parts/toasts.js";
import { TopBar } from "../parts/top_bar.js";

const ERROR_CODES =
  `auth connection context_overflow crash_loop empty_response hook_failed internal invalid_output invalid_request
  quota rate_limit server timeout`.split(/\s+/);
const RETRYABLE = "retryable";
const POLL_MS = 5000;

export function Failed() {
  const [cause, setCause] = useState("");
  const [allTenants, setAllTenants] = useState(false);
  const [plan, setPlan] = useState(null);
  const [run, busy] = useAction();
  // Only the admin may list the tenants, or their sends.
  const hasTenants = useResource((api) => api.get("/tenants", { limit: 2 }), []).data?.data.length > 1;
  const wanted = {
    ...(cause === RETRYABLE ? { retryable: true } : cause && { error_code: cause }),
    ...(allTenants && { all_tenants: true }),
  };
  const failed = useList("/sends", { status: "failed", ...wanted }, POLL_MS);

  function dryRun() {
    // `until` excludes sends made after the dry run, which the user has not confirmed.
    const newest = new Date(failed.data[0].created_at);
    const filter = { ...wanted, until: new Date(newest.getTime() + 1).toISOString() };
    run(async (api) => setPlan({ filter, ...(await api.post("/sends/resume", { filter, dry_run: true })) }));
  }

  const empty = html`<${Empty} icon="check" title="No failed sends"
    >A send that fails is kept here, and can go on from its last step.<//
  >`;
  return html`
    <${TopBar} title="Failed sends" />
    <div class="page">
      <div class="actions spread">
        <div class="actions">
          <select aria-label="Cause" value=${cause} onChange=${(event) => setCause(event.target.value)}>
            <option value="">Any cause</option>
            <option value=${RETRYABLE}>Worth retrying</option>
            ${ERROR_CODES.map((name) => html`<option value=${name}>${humanize(name)}</option>`)}
          </select>
          ${
            hasTenants &&
            html`<select aria-label="Tenants" onChange=${(event) => setAllTenants(event.target.value === "all")}>
              <option value="own">This tenant</option>
              <option value="all">All tenants</option>
            </select>`
          }
        </div>
        <${Button} kind="primary" icon="play" busy=${busy} disabled=${!failed.data?.length} onClick=${dryRun}
          >Resume all…<//
        >
      </div>
      <${Loaded} resource=${failed} empty=${empty}>
        ${(sends) =>
          html`<ul class="rows">
            ${sends.map(
              (send) =>
                html`<${Row} key="${send.tenant}/${send.session_id}/${send.index}" ...${{ send, hasTenants }} />`,
            )}
          </ul>`}
      <//>
    </div>
    ${plan && html`<${Confirmation} plan=${plan} onClose=${() => setPlan(null)} />`}
  `;
}

function Row({ send, hasTenants }) {
  const [run, busy] = useAction();
  // The admin's other pages show the tenant `default`, so another tenant's session has no page to link to.
  const isForeign = hasTenants && send.tenant !== "default";
  const request = [path`/sessions/${send.session_id}/resume`, { send_index: send.index, background: true }];
  const resume = (api) => api.post(...request, isForeign ? { "Everloop-Tenant": send.tenant } : {});
  return html`
    <li>
      <div>
        <div class="line">
          ${isForeign ? html`<span class="name">${send.session_id}</span>` : html`<${SessionLink} id=${send.session_id} />`}
          ${hasTenants && html`<span class="tag">${send.tenant}</span>`}
          <span class="tag bad">${humanize(send.error.code)}</span>
        </div>
        <p class="clamped">${send.error.message}</p>
        <span class="meta"
          ><span>Send ${send.index}</span><span>${send.agent ?? "inline agent"}</span
          ><${RelativeTime} time=${send.ended_at}
        /></span>
      </div>
      ${send.source !== "parent" && html`<${Button} busy=${busy} onClick=${() => run(resume)}>Resume<//>`}
    </li>
  `;
}

function Confirmation({ plan, onClose }) {
  const toast = useToast();
  const skipped = Object.entries(Object.groupBy(plan.skipped, ({ reason }) => reason));
  async function resume(api) {
    const report = await api.post("/sends/resume", { filter: plan.filter });
    toast(`Resumed ${count(report.resumed.length, "send")}.${report.more ? " More are left." : ""}`);
  }
  return html`
    <${FormDialog}
      title=${plan.filter.all_tenants ? "Resume failed sends of all tenants" : "Resume failed sends"}
      action="Resume ${count(plan.resumed.length, "send")}"
      onSubmit=${resume}
      onClose=${onClose}
    >
      <p>Each goes on from its last step, so no finished tool call runs again. They start at a bounded rate.</p>
      ${skipped.map(([reason, sends]) => html`<p class="hint">${count(sends.length, "send")} will be skipped: ${humanize(reason)}.</p>`)}
    <//>
  `;
}
