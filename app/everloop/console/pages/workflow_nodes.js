// Shows a workflow run's nodes as a tree.
import { path } from "../lib/api.js";
import { count } from "../lib/format.js";
import { asText } from "../lib/json.js";
import { useList, useResource } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Icon } from "../parts/icon.js";
import { Status } from "../parts/states.js";

const LEAF_ICONS = { agent: "agent", tool: "tool", wait: "clock" };
const TURN_NUMBER = /(?<=\.(?:items|iterations)\.)\d+/g;
const POLL_MS = 5000;

/** Return the ids of the running leaves that are still queued, because their agent is paused. */
function usePaused(leaves) {
  const agents = useList("/agents", { limit: 1000 }, POLL_MS).data;
  const paused = new Set(agents?.filter((agent) => agent.paused).map(({ name }) => name));
  const ids = leaves.flatMap((leaf) => (leaf.status === "running" && paused.has(leaf.agent) && leaf.session_id) || []);
  // A send that had started before the pause goes on.
  const load = (api) => Promise.all(ids.map((id) => api.get(path`/sessions/${id}`)));
  const sessions = useResource(load, [ids.join()], { onlyInputs: true }).data;
  return new Set(sessions?.filter(({ last_send }) => last_send.status === "queued").map(({ id }) => id));
}

/** Return the run's nodes, each with a `title`, `hasStarted` for a leaf, and the `status` that a person would give it. */
export function useNodes(run, definition) {
  const named = run.nodes.map((node) => {
    const leaf = definition?.leaves[node.path.replace(TURN_NUMBER, "{}")];
    return { ...node, agent: leaf?.agent, title: node.id ?? leaf?.title ?? node.type };
  });
  const [waiting, paused] = [new Set(run.pending.map((call) => call.child_id)), usePaused(named)];
  return named.map((node) => ({
    ...node,
    status: waiting.has(node.session_id) ? "waiting" : paused.has(node.session_id) ? "paused" : node.status,
    hasStarted: Boolean(node.session_id) && !paused.has(node.session_id),
  }));
}

export const NodeName = ({ node: { session_id, title } }) =>
  session_id
    ? html`<a class="name" href=${link("sessions", session_id)}>${title}</a>`
    : html`<strong class="name">${title}</strong>`;

export const Tree = ({ nodes }) =>
  html`<div class="card tree"><${Nodes} parent=${null} below=${Map.groupBy(nodes, (node) => node.parent)} /></div>`;

const Nodes = ({ parent, below }) => html`
  <ul>
    ${below.get(parent)?.map(
      (node) => html`
        <li key=${node.path}>
          <div class="line">
            <${Icon} name=${LEAF_ICONS[node.type] ?? "flow"} /><${NodeName} node=${node} />
            <span class="meta">
              <span class="name">${node.agent && `${node.agent} · `}${node.path}</span>
              ${node.attempts > 1 && html`<span>${count(node.attempts, "attempt")}</span>`}
              ${node.type === "repeat" && html`<span>${count(below.get(node.path)?.length ?? 0, "iteration")}</span>`}
            </span>
            <${Status} value=${node.status} />
          </div>
          ${
            (node.type in LEAF_ICONS || node.error?.code === "max_iterations") &&
            (node.error || node.output !== null) &&
            html`<p class="clamped">${node.error?.message ?? asText(node.output)}</p>`
          }
          ${below.has(node.path) && html`<${Nodes} parent=${node.path} below=${below} />`}
        </li>
      `,
    )}
  </ul>
`;
