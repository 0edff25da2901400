// The composer for a session that does not exist yet.
import { path } from "../lib/api.js";
import { html } from "../lib/ui.js";
import { Composer, toInput } from "../parts/composer.js";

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

/** Create a session, and return its id with the body of its first send. */
export async function prepareFirstSend(api, agent, message, options) {
  const { id } = await api.post("/sessions", { agent });
  const input = await orDelete(api, id, () => toInput(api, path`/sessions/${id}`, message));
  return { id, body: { input, ...options, background: true } };
}

export const sendFirst = (api, { id, body }) => orDelete(api, id, () => api.post(path`/sessions/${id}/sends`, body));

/** `agent` is a name or `name@version`, and `options` are fields of the send. `onStarted` gets the session's id. */
export function NewChat({ name, agent, options, onStarted, children }) {
  async function send(api, request) {
    await sendFirst(api, request);
    onStarted(request.id);
  }
  const prepare = (api, message) => prepareFirstSend(api, agent, message, options);
  return html`<${Composer} name=${name} prepare=${prepare} onSend=${send}>${children}<//>`;
}
