// The composer for a session that does not exist yet.
import { path } from "../lib/api.js";
import { html } from "../lib/ui.js";
import { Composer, toInput } from "../parts/composer.js";
import { ModelPicker, usePickedModel } from "../parts/model_picker.js";

/** Run `work`, and delete the new session if that is refused, so that no empty one is left. */
async function orDelete(api, id, work) {
  try {
    return await work();
  } catch (error) {
    if (error.status >= 400 && error.status < 500) {
      await api.delete(path`/sessions/${id}`);
      error.startsOver = true;
    }
    throw error;
  }
}

/** A browser that has no IANA name for its zone gives an offset or `Etc/Unknown`, which the service would refuse. */
function browserTimezone() {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  return timeZone?.includes("/") && timeZone !== "Etc/Unknown" ? timeZone : null;
}

/** Create a session, and return its id with the body of its first send. */
export async function prepareFirstSend(api, agent, message, options) {
  const { id } = await api.post("/sessions", { agent, timezone: browserTimezone() });
  const input = await orDelete(api, id, () => toInput(api, path`/sessions/${id}`, message));
  return { id, body: { input, ...options, background: true } };
}

export const sendFirst = (api, { id, body }) => orDelete(api, id, () => api.post(path`/sessions/${id}/sends`, body));

/** `agent` is a name or `name@version`. `onStarted` gets the session's id. */
export function NewChat({ name, agent, onStarted, children }) {
  const model = usePickedModel();
  async function send(api, request) {
    await sendFirst(api, request);
    model.copy(name, path`/sessions/${request.id}`);
    onStarted(request.id);
  }
  const prepare = (api, message) => prepareFirstSend(api, agent, message, model.optionsOf(name));
  return html`<${Composer} name=${name} prepare=${prepare} onSend=${send}
    >${children}<${ModelPicker} route=${name}
  /><//>`;
}
