// The page that lists failed sends, and resumes or dismisses them.
import { useAction } from "../lib/action.js";
import { path, useCaller } from "../lib/api.js";
import { count, humanize } from "../lib/format.js";
import { useHasTenants, useList, useResource } from "../lib/resource.js";
import { html, useState } from "../lib/ui.js";
import { Button, Checkbox } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { ResumeRun, ResumeSend, wasTried } from "../parts/resume.js";
import { linkTo } from "../parts/session_link.js";
import { Empty, Loaded, RelativeTime } from "../parts/states.js";
import { useToast } from "../parts/toasts.js";
import { TopBar } from "../parts/top_bar.js";

const ERROR_CODES =
  `aborted auth budget connection context_overflow crash_loop declined empty_response hook_failed incomplete internal
  invalid_output invalid_reference invalid_request max_iterations outcome_unknown quota rate_limit server timeout
  too_large tool_failed user_budget`.split(/\s+/);
const RETRYABLE = "retryable";
const POLL_MS = 5000;
const MAX_LATER_SENDS = 200;

export function Failed() {
  const [cause, setCause] = useState("");
  const [allTenants, setAllTenants] = useState(false);
  const [plan, setPlan] = useState(null);
  const [run, busy] = useAction();
  const [dismissed, setDismissed] = useState(false);
  const hasTenants = useHasTenants();
  const versions = new Map(useList("/agents", { limit: 1000 }).data?.map(({ name, version }) => [name, version]));
  const wanted = {
    ...(cause === RETRYABLE ? { retryable: true } : cause && { error_code: cause }),
    ...(allTenants && { all_tenants: true }),
    ...(dismissed && { dismissed }),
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
          <${Checkbox}
            label="Dismissed"
            checked=${dismissed}
            onInput=${(event) => setDismissed(event.target.checked)}
          />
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
                html`<${Row}
                  key="${send.tenant}/${send.session_id}/${send.index}"
                  ...${{ send, hasTenants, versions }}
                />`,
            )}
          </ul>`}
      <//>
    </div>
    ${plan && html`<${Confirmation} plan=${plan} onClose=${() => setPlan(null)} />`}
  `;
}

/** Return the id of the workflow run that a session is, or is a step of. */
const runOf = ({ id, parent, lineage }) => (lineage?.kind === "workflow" ? id : lineage?.node && parent);

/** Return true if a later send has taken a failed one's place. A user's is not replaced by a timer's or a task's. */
async function hasGoneOn(api, route, failed, last) {
  const replaces = (send) =>
    send.index > failed.index && wasTried(send) && (send.source === "user" || failed.source !== "user");
  if (last.index === failed.index || replaces(last)) return replaces(last);
  const limit = Math.min(last.index - failed.index, MAX_LATER_SENDS);
  return (await api.list(`${route}/sends`, { order: "desc", limit })).data.some(replaces);
}

function Row({ send, hasTenants, versions }) {
  const [run, busy] = useAction();
  const tenant = send.tenant === useCaller().tenant ? undefined : send.tenant;
  const route = path`/sessions/${send.session_id}`;
  async function load(own) {
    const api = own.forTenant(tenant);
    const session = await api.get(route);
    const workflow = runOf(session) && (await api.get(path`/workflows/runs/${runOf(session)}`));
    return { session, workflow, isPassed: await hasGoneOn(api, route, send, session.last_send) };
  }
  const { session, workflow, isPassed } = useResource(load, [route, send.ended_at]).data ?? {};

  function resume() {
    if (workflow)
      return (
        workflow.status === "failed" &&
        html`<${ResumeRun} id=${workflow.id} code=${workflow.error.code} tenant=${tenant}>Resume the run<//>`
      );
    if (!session || isPassed || send.source === "parent") return null;
    return html`<${ResumeSend} send=${send} tenant=${tenant} latest=${!tenant && versions.get(send.agent)} />`;
  }

  const dismiss = (api) => api.forTenant(tenant).post(`${route}/sends/${send.index}/dismiss`);
  const name = session?.title || send.session_id;
  return html`
    <li class="wraps">
      <div>
        <div class="line">
          ${
            // The other pages show the caller's own tenant, so another's session has no page to link to.
            tenant
              ? html`<span class="name">${name}</span>`
              : html`<a class="name" href=${linkTo(session ?? { id: send.session_id })}>${name}</a>`
          }
          ${hasTenants && html`<span class="tag">${send.tenant}</span>`}
          <span class="tag bad">${humanize(send.error.code)}</span>
        </div>
        <p class="clamped">${send.error.message}</p>
        <span class="meta wraps">
          <span
            >${workflow ? (workflow.id === session.id ? "A workflow run" : "A step of a run") : `Send ${send.index}`}</span
          >
          <span>${send.agent ? `${send.agent}, version ${send.agent_version ?? "unknown"}` : "inline agent"}</span>
          <${RelativeTime} time=${send.ended_at} />
          ${isPassed && html`<span>The conversation has gone on</span>`}
          ${!workflow && send.source === "parent" && html`<span>Its parent was told</span>`}
        </span>
      </div>
      <span class="actions">
        ${resume()}
        ${!send.dismissed && html`<${Button} kind="quiet" busy=${busy} onClick=${() => run(dismiss)}>Dismiss<//>`}
      </span>
    </li>
  `;
}

function Confirmation({ plan, onClose }) {
  const toast = useToast();
  const skipped = Object.entries(Object.groupBy(plan.skipped, ({ reason }) => reason));
  const [toLatest, setToLatest] = useState(false);
  async function resume(api) {
    const report = await api.post("/sends/resume", { filter: plan.filter, agent_version: toLatest ? "latest" : null });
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
      <${Checkbox}
        label="Move each to the latest version of its agent"
        checked=${toLatest}
        onInput=${(event) => setToLatest(event.target.checked)}
      />
      ${skipped.map(([reason, sends]) => html`<p class="hint">${count(sends.length, "send")} will be skipped: ${humanize(reason)}.</p>`)}
    <//>
  `;
}
