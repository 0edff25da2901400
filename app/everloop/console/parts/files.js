// Buttons that download a session's files. A link could not do that, since it cannot send the key.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { bytes } from "../lib/format.js";
import { html } from "../lib/ui.js";
import { Icon } from "./icon.js";

export function Download({ sessionId, fileId, name, children }) {
  const [run, busy] = useAction();
  async function download(api) {
    const response = await api.open(path`/sessions/${sessionId}/files/${fileId}`);
    // The type keeps a page from ever running as one of ours.
    const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    URL.revokeObjectURL(href);
  }
  return html`
    <button type="button" class="tag" title="Download" aria-busy=${busy} onClick=${() => run(download)}>
      <${Icon} name="clip" />${name}${children}
    </button>
  `;
}

const ReplyFile = ({ file: { id, session_id, filename, size } }) =>
  html`<${Download} sessionId=${session_id} fileId=${id} name=${filename}>${` · ${bytes(size)}`}<//>`;

/** The files that were attached to a reply, for its user. */
export const ReplyFiles = ({ files }) =>
  files?.length > 0 &&
  html`<div class="files" role="group" aria-label="Files">
    ${files.map((file) => html`<${ReplyFile} key=${file.id} file=${file} />`)}
  </div>`;
