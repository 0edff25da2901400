// The page that lists workflow runs and starts new ones.
import { useDraft } from "../lib/drafts.js";
import { compact } from "../lib/format.js";
import { parseJsonObject, tryParseJson } from "../lib/json.js";
import { useList } from "../lib/resource.js";
import { link, navigate } from "../lib/route.js";
import { html, useState } from "../lib/ui.js";
import { Button, Field } from "../parts/controls.js";
import { FormDialog } from "../parts/dialog.js";
import { Empty, Loaded, RelativeTime, Status } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";
import { WorkflowRun } from "./workflow_run.js";

const POLL_MS = 4000;
const EXAMPLE_SPEC = {
  root: {
    type: "sequence",
    steps: [
      { type: "agent", id: "draft", input: "Write about: {{input}}" },
      { type: "agent", id: "polish", input: "Improve this: {{draft}}" },
    ],
  },
};

export const Workflows = ({ id }) => (id ? html`<${WorkflowRun} id=${id} />` : html`<${Runs} />`);

function Runs() {
  const runs = useList("/workflows/runs", {}, POLL_MS);
  const [starting, setStarting] = useState(false);
  const empty = html`<${Empty} icon="flow" title="No workflow runs"
    >A workflow runs agents and tools in sequence, in parallel or in a loop.<//
  >`;
  return html`
    <${TopBar} title="Workflows"
      ><${Button} kind="primary" icon="plus" onClick=${() => setStarting(true)}>New run<//><//
    >
    <div class="page">
      <${Loaded} resource=${runs} empty=${empty}
        >${(found) =>
          html`<ul class="rows">
            ${found.map(row)}
          </ul>`}<//
      >
    </div>
    ${starting && html`<${NewRun} onClose=${() => setStarting(false)} />`}
  `;
}

const row = (run) => html`
  <li key=${run.id}>
    <div>
      <a class="name" href=${link("workflows", run.id)}>${run.id}</a>
      ${run.error && html`<p class="clamped">${run.error.message}</p>`}
      <span class="meta wraps">
        ${run.workflow && html`<span>${run.workflow}@${run.workflow_version}</span>`}
        <span>${compact(run.usage.input_tokens + run.usage.output_tokens)} tokens</span>
        ${run.parent && html`<span>started by a model</span>`}<${RelativeTime} time=${run.created_at} />
      </span>
    </div>
    <${Status} value=${run.status} />
  </li>
`;

function NewRun({ onClose }) {
  const draft = useDraft("/workflows/runs/new", { input: "", spec: JSON.stringify(EXAMPLE_SPEC, null, 2) });
  async function start(api, { spec, input }) {
    const body = {
      spec: parseJsonObject(spec, "The spec"),
      input: /^\s*[[{]/.test(input) ? (tryParseJson(input) ?? input) : input,
    };
    navigate("workflows", (await api.post("/workflows/runs", body)).id);
  }
  return html`
    <${FormDialog} title="New workflow run" action="Run" draft=${draft} onSubmit=${start} onClose=${onClose}>
      <${Field}
        label="Input"
        as="textarea"
        rows="2"
        hint="Text, or a JSON object or list."
        ...${draft.field("input")}
      />
      <${Field} label="Spec" as="textarea" class="code" rows="14" spellcheck=${false} ...${draft.field("spec")} />
    <//>
  `;
}
