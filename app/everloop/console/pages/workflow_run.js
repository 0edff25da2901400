// The page for one workflow run: its status, its pending calls, and its nodes as a tree.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { compact, dollars } from "../lib/format.js";
import { asText } from "../lib/json.js";
import { useResource } from "../lib/resource.js";
import { navigate } from "../lib/route.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Button, IconButton } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { ReplyFiles } from "../parts/files.js";
import { Pending, useCards } from "../parts/pending.js";
import { ResumeRun } from "../parts/resume.js";
import { SessionLink } from "../parts/session_link.js";
import { ErrorMessage, Figure, Loaded, RelativeTime, Status } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";
import { NodeName, Tree, useNodes } from "./workflow_nodes.js";

const [LIVE_POLL_MS, ENDED_POLL_MS] = [1000, 30_000];

export function WorkflowRun({ id }) {
  const route = path`/workflows/runs/${id}`;
  const [pollMs, setPollMs] = useState(LIVE_POLL_MS);
  const [pages, setPages] = useState(1);
  const [deleting, setDeleting] = useState(false);
  const [act, busy] = useAction({ isSafeToRepeat: true });
  async function load(api) {
    const run = await api.get(route);
    if (pages === 1) return run;
    const { data, next_cursor } = await api.list(`${route}/nodes`, { limit: 1000 * pages });
    return { ...run, nodes: data, next_cursor };
  }
  const found = useResource(load, [route, pages], { pollMs });
  const run = found.data;
  const isOver = Boolean(run ? run.ended_at : found.error);
  useEffect(() => setPollMs(isOver ? ENDED_POLL_MS : LIVE_POLL_MS), [isOver]);
  const abort = () => act((api) => api.post(`${route}/abort`));

  return html`
    <${TopBar} title="Workflow run" detail=${run && html`<${Status} value=${run.status} />`}>
      ${["failed", "aborted"].includes(run?.status) && html`<${ResumeRun} id=${id} code=${run.error?.code}>Resume<//>`}
      ${run && !run.ended_at && html`<${Button} icon="stop" busy=${busy} onClick=${abort}>Abort<//>`}
      ${run && html`<${IconButton} icon="trash" label="Delete the run" onClick=${() => setDeleting(true)} />`}
    <//>
    <div class="page">
      <${Loaded} resource=${{ ...found, more: run?.next_cursor && (() => setPages(pages + 1)) }}
        >${() => html`<${Run} run=${run} route=${route} />`}<//
      >
    </div>
    ${
      deleting &&
      html`<${FormDialog}
        title="Delete this run?"
        action="Delete"
        kind="danger"
        onClose=${() => setDeleting(false)}
        onSubmit=${(api) => api.delete(route).then(() => navigate("workflows"))}
      >
        <p>What it runs is stopped. The sessions of its steps are removed with it.</p>
      <//>`
    }
  `;
}

function Run({ run, route }) {
  const cards = useCards(run.pending);
  const definition = useResource((api) => api.get(`${route}/definition`), [route, run.status], {
    onlyInputs: true,
  }).data;
  const nodes = useNodes(run, definition);
  const started = nodes.filter((node) => node.hasStarted);
  function draw(card) {
    const node = nodes.find(({ session_id }) => session_id === card.call.child_id);
    const origin = node && html`<${NodeName} node=${node} />`;
    return html`<${Pending} key=${card.key} sessionId=${run.id} card=${card} origin=${origin} />`;
  }
  return html`
    <p class="meta wraps">
      <code>${run.id}</code><${RelativeTime} time=${run.created_at} />
      ${run.workflow && html`<span>${run.workflow}@${run.workflow_version}</span>`}
      ${run.parent && html`<span>Started by</span><${SessionLink} id=${run.parent} />`}
    </p>
    <dl class="figures">
      <${Figure} label="Steps done, of those started"
        >${started.filter(({ status }) => status === "completed").length} of ${started.length}<//
      >
      <${Figure} label="Tokens"
        >${compact(run.usage.input_tokens + run.usage.output_tokens)}${definition?.budget_tokens && ` of ${compact(definition.budget_tokens)}`}<//
      >
      <${Figure} label="Cost">${dollars(run.usage.cost)}<//>
    </dl>
    <${ErrorMessage} error=${run.error} />
    ${cards.map(draw)}
    <${Value} label="Input" value=${definition?.input} />
    <${Value} label="Output" value=${run.output} />
    <${ReplyFiles} files=${run.files} />
    <h2>Nodes</h2>
    <${Tree} nodes=${nodes} />
    ${
      definition &&
      html`<details class="extra">
        <summary>Spec</summary>
        <pre tabindex="0" role="group" aria-label="Spec">${asText(definition.spec)}</pre>
      </details>`
    }
  `;
}

const Value = ({ label, value }) =>
  value != null &&
  value !== "" &&
  html`<h2>${label}</h2>
    <pre tabindex="0" role="group" aria-label=${label}>${asText(value)}</pre>`;
