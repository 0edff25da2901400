// The page for one workflow run: its status, its pending calls, and its nodes as a tree.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { compact, count, dollars } from "../lib/format.js";
import { useResource } from "../lib/resource.js";
import { link, navigate } from "../lib/route.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Button, IconButton } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { Icon } from "../parts/icon.js";
import { Pending, useCards } from "../parts/pending.js";
import { SessionLink } from "../parts/session_link.js";
import { ErrorMessage, Figure, Loaded, RelativeTime, Status } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";

const [LIVE_POLL_MS, ENDED_POLL_MS] = [1000, 30_000];

const LEAF_ICONS = { agent: "agent", tool: "tool", wait: "clock" };
const isLeaf = (node) => node.type in LEAF_ICONS;

const asText = (output) => (typeof output === "string" ? output : JSON.stringify(output, null, 2));

export function WorkflowRun({ id }) {
  const route = path`/workflows/runs/${id}`;
  const [pollMs, setPollMs] = useState(LIVE_POLL_MS);
  const [pages, setPages] = useState(1);
  const [deleting, setDeleting] = useState(false);
  const [act, busy] = useAction();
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
  const action = (name, label, icon) =>
    html`<${Button} icon=${icon} busy=${busy} onClick=${() => act((api) => api.post(`${route}/${name}`))}>${label}<//>`;

  return html`
    <${TopBar} title="Workflow run" detail=${run && html`<${Status} value=${run.status} />`}>
      ${["failed", "aborted"].includes(run?.status) && action("resume", "Resume", "play")}
      ${run && !run.ended_at && action("abort", "Abort", "stop")}
      ${run && html`<${IconButton} icon="trash" label="Delete the run" onClick=${() => setDeleting(true)} />`}
    <//>
    <div class="page">
      <${Loaded} resource=${{ ...found, more: run?.next_cursor && (() => setPages(pages + 1)) }}
        >${() => html`<${Run} run=${run} />`}<//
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

function Run({ run }) {
  const cards = useCards(run.pending);
  const leaves = run.nodes.filter(isLeaf);
  const below = Map.groupBy(run.nodes, (node) => node.parent);
  const waiting = new Set(run.pending.map((call) => call.child_id));
  return html`
    <p class="meta wraps">
      <code>${run.id}</code><${RelativeTime} time=${run.created_at} />
      ${run.workflow && html`<span>${run.workflow}@${run.workflow_version}</span>`}
      ${run.parent && html`<span>Started by</span><${SessionLink} id=${run.parent} />`}
    </p>
    <dl class="figures">
      <${Figure} label="Steps done, of those started"
        >${leaves.filter(({ status }) => status === "completed").length} of ${leaves.length}<//
      >
      <${Figure} label="Tokens">${compact(run.usage.input_tokens + run.usage.output_tokens)}<//>
      <${Figure} label="Cost">${dollars(run.usage.cost)}<//>
    </dl>
    <${ErrorMessage} error=${run.error} />
    ${cards.map((card) => html`<${Pending} key=${card.key} sessionId=${run.id} card=${card} />`)}
    ${
      run.output !== null &&
      html`<h2>Output</h2>
        <pre tabindex="0" aria-label="Output">${asText(run.output)}</pre>`
    }
    <h2>Nodes</h2>
    <div class="card tree"><${Nodes} parent=${null} below=${below} waiting=${waiting} /></div>
  `;
}

const Nodes = ({ parent, below, waiting }) => html`
  <ul>
    ${below.get(parent)?.map(
      (node) => html`
        <li key=${node.path}>
          <div class="line">
            <${Icon} name=${LEAF_ICONS[node.type] ?? "flow"} />
            ${
              node.session_id
                ? html`<a class="name" href=${link("sessions", node.session_id)}>${node.id ?? node.type}</a>`
                : html`<strong class="name">${node.id ?? node.type}</strong>`
            }
            <span class="meta"
              ><span class="name">${node.path}</span
              >${node.attempts > 1 && html`<span>${count(node.attempts, "attempt")}</span>`}${node.type === "repeat" && html`<span>${count(below.get(node.path)?.length ?? 0, "iteration")}</span>`}</span
            >
            <${Status} value=${waiting.has(node.session_id) ? "waiting" : node.status} />
          </div>
          ${
            (isLeaf(node) || node.error?.code === "max_iterations") &&
            (node.error || node.output !== null) &&
            html`<p class="clamped">${node.error?.message ?? asText(node.output)}</p>`
          }
          ${below.has(node.path) && html`<${Nodes} parent=${node.path} below=${below} waiting=${waiting} />`}
        </li>
      `,
    )}
  </ul>
`;
