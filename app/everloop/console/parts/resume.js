// The controls that set a failed send or a failed workflow run going again.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { useDraft } from "../lib/drafts.js";
import { number } from "../lib/format.js";
import { announceChange, useResource } from "../lib/resource.js";
import { html, useState } from "../lib/ui.js";
import { Button, Field } from "./controls.js";
import { FormDialog } from "./dialog.js";
import { useToast } from "./toasts.js";

const [CHECKS, CHECK_EVERY_MS] = [6, 500];

/** A send that still waits its turn, or was withdrawn before it, has not taken the place of an earlier one. */
export const wasTried = (send) => Boolean(send.started_at) || send.status === "failed";

/** Return a function that watches resumed work for a moment. If it fails again at once, the page would look unchanged. */
function useVerdict() {
  const toast = useToast();
  return async (api, route) => {
    const dismiss = toast("Resumed.");
    announceChange();
    for (let check = 0; check < CHECKS; check++) {
      await new Promise((done) => setTimeout(done, CHECK_EVERY_MS));
      const { status, error } = await api.get(route).catch(() => ({}));
      if (status === "failed") {
        dismiss();
        toast(`It failed again. ${error.message}`, "bad");
      }
      if (status !== "running" && status !== "queued") return;
    }
  };
}

/** `latest` is the newest version of the send's agent, and `tenant` is given if it is not the caller's own. */
export function ResumeSend({ send, latest, tenant }) {
  const [run, busy, error] = useAction({ isSafeToRepeat: true });
  const watch = useVerdict();
  const route = path`/sessions/${send.session_id}`;
  const resume = (fields) =>
    run(async (own) => {
      const api = own.forTenant(tenant);
      const { index } = await api.post(`${route}/resume`, { send_index: send.index, background: true, ...fields });
      watch(api, `${route}/sends/${index}`);
    });
  if (error?.code === "send_superseded") return null;
  if (!(latest > send.agent_version)) return html`<${Button} busy=${busy} onClick=${() => resume()}>Resume<//>`;
  return html`
    <${Button} busy=${busy} onClick=${() => resume({ agent_version: "latest" })}>Resume on version ${latest}<//>
    <${Button} kind="quiet" busy=${busy} onClick=${() => resume()}>Resume on version ${send.agent_version}<//>
  `;
}

/** A run that has used up its budget asks for a new one first. `code` is that of the run's error. */
export function ResumeRun({ id, code, tenant, children }) {
  const [run, busy] = useAction({ isSafeToRepeat: true });
  const [isAsking, setIsAsking] = useState(false);
  const watch = useVerdict();
  const route = path`/workflows/runs/${id}`;
  async function resume(api, body) {
    await api.forTenant(tenant).post(`${route}/resume`, body);
    watch(api.forTenant(tenant), route);
  }
  return html`
    <${Button} icon="play" busy=${busy} onClick=${() => (code === "budget" ? setIsAsking(true) : run(resume))}>
      ${children}
    <//>
    ${isAsking && html`<${Budget} route=${route} tenant=${tenant} resume=${resume} onClose=${() => setIsAsking(false)} />`}
  `;
}

function Budget({ route, tenant, resume, onClose }) {
  const load = (api) => Promise.all([route, `${route}/definition`].map((each) => api.forTenant(tenant).get(each)));
  const [{ usage } = {}, { budget_tokens } = {}] = useResource(load, [route]).data ?? [];
  const used = usage ? usage.input_tokens + usage.output_tokens : 0;
  const draft = useDraft(`${route}/budget`, { tokens: "" });
  return html`
    <${FormDialog}
      title="Raise the budget"
      action="Raise and resume"
      draft=${draft}
      onSubmit=${(api, { tokens }) => resume(api, { budget_tokens: Number(tokens) })}
      onClose=${onClose}
    >
      <${Field}
        label="Budget in tokens"
        type="number"
        min=${used + 1}
        required
        hint=${budget_tokens && `The run has used ${number(used)} of ${number(budget_tokens)}, and those still count.`}
        ...${draft.field("tokens")}
      />
    <//>
  `;
}
