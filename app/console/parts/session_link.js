import { path } from "../lib/api.js";
import { useResource } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html } from "../lib/ui.js";

/** For lists that give only a session's id. People know it by its title. */
export function SessionLink({ id }) {
  const { data } = useResource((api) => api.get(path`/sessions/${id}`), [id], { onlyInputs: true });
  return html`<a class="name" href=${link("sessions", id)} title=${id}>${data?.title || id}</a>`;
}
