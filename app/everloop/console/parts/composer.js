// The box for writing a message. What is in it survives a reload and a failed request.
import { useAction } from "../lib/action.js";
import { useDraft, useDrafts } from "../lib/drafts.js";
import { html, useLayoutEffect, useRef } from "../lib/ui.js";
import { Button, IconButton } from "./controls.js";
import { Icon } from "./icon.js";

const PLACEHOLDERS = {
  idle: "Write a message",
  running: "Steer the reply, or queue a message",
  waiting: "Answer the call above, or stop",
  deferrable: "Write a message. The call above can wait",
};
const BLANK = { text: "", files: [] };

/** Upload the files to a session, and return the `input` of a send that has them and the text. */
export async function toInput(api, route, { text, files }) {
  if (!files.length) return text;
  const parts = text.trim() ? [{ type: "text", text }] : [];
  for (const file of files) {
    const { id } = await api.upload(`${route}/files`, file);
    parts.push({ type: "file", file: { file_id: id, filename: file.name } });
  }
  return parts;
}

/**
 * `prepare(api, {text, files, onBusy})` returns a request, and `onSend(api, request)` sends it. If that gets no answer,
 * sending the same text again repeats the same request, whatever the session is doing by then, so it is stored once.
 */
export function Composer({ name, status = "idle", prepare, onSend, onStop, children }) {
  const [drafts, draft] = [useDrafts(), useDraft(name, BLANK)];
  const [run, busy] = useAction({ draft });
  const [stop, stopping] = useAction({ isSafeToRepeat: true });
  const [textarea, picker] = [useRef(), useRef()];
  const { text, files } = draft.value;
  const hasKeyboard = !matchMedia("(pointer: coarse)").matches;
  const isSendable = ({ text, files }) => (text.trim() !== "" || files.length > 0) && status !== "waiting";

  useLayoutEffect(() => {
    if (hasKeyboard && !document.activeElement.matches("textarea, input, select")) textarea.current.focus();
  }, []);
  useLayoutEffect(() => {
    textarea.current.style.height = "auto";
    if (text) textarea.current.style.height = `${textarea.current.scrollHeight}px`;
  }, [text]);

  function setFiles(chosen) {
    drafts.update(name, { unanswered: null });
    draft.change({ files: chosen });
  }

  function attach(event, source) {
    if (!source.files.length) return;
    event.preventDefault();
    setFiles([...draft.value.files, ...source.files]);
    picker.current.value = "";
  }

  // A spreadsheet puts a picture of the copied cells beside their text, and the text is what was meant.
  const onPaste = (event) => event.clipboardData.getData("text/plain") || attach(event, event.clipboardData);

  function send(onBusy) {
    const written = draft.value;
    if (!isSendable(written)) return;
    textarea.current.focus();
    run(async (api) => {
      const { unanswered } = drafts.get(name);
      const request =
        unanswered?.text === written.text ? unanswered.request : await prepare(api, { ...written, onBusy });
      drafts.update(name, { unanswered: { text: written.text, request } });
      try {
        await onSend(api, request);
      } catch (error) {
        if (error.startsOver || !error.isRetryable) drafts.update(name, { unanswered: null });
        throw error;
      }
      // Whatever was typed or attached while the request ran is kept.
      const now = draft.value;
      draft.discard();
      draft.change({
        text: now.text.startsWith(written.text) ? now.text.slice(written.text.length) : now.text,
        files: now.files.filter((file) => !written.files.includes(file)),
      });
    });
  }

  const defaultOnBusy = status === "running" ? "steer" : "queue";
  function onKeyDown(event) {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && hasKeyboard) {
      event.preventDefault();
      send(defaultOnBusy);
    }
  }

  const chip = (file) => html`
    <li class="tag">
      <${Icon} name="clip" /><span class="name">${file.name}</span>
      <${IconButton}
        icon="close"
        label="Remove ${file.name}"
        onClick=${() => setFiles(files.filter((other) => other !== file))}
      />
    </li>
  `;
  const sending = { busy, disabled: !isSendable(draft.value) };
  return html`
    <div
      class="composer"
      onDragOver=${(event) => event.dataTransfer.types.includes("Files") && event.preventDefault()}
      onDrop=${(event) => attach(event, event.dataTransfer)}
    >
      ${
        files.length > 0 &&
        html`<ul class="attached" aria-label="Attached files">
          ${files.map(chip)}
        </ul>`
      }
      <textarea
        ref=${textarea}
        rows="1"
        aria-label="Message"
        placeholder=${PLACEHOLDERS[status]}
        onKeyDown=${onKeyDown}
        onPaste=${onPaste}
        ...${draft.field("text")}
      />
      <div class="actions">
        <input ref=${picker} type="file" multiple hidden onChange=${(event) => attach(event, event.target)} />
        <${IconButton} icon="clip" label="Attach files" onClick=${() => picker.current.click()} />
        <div class="composer-aside">${children}</div>
        ${status !== "idle" && html`<${Button} icon="stop" busy=${stopping} onClick=${() => stop(onStop)}>Stop<//>`}
        ${status === "running" && html`<${Button} ...${sending} onClick=${() => send("queue")}>Queue<//>`}
        <${Button} kind="primary" icon="send" ...${sending} onClick=${() => send(defaultOnBusy)}>
          ${status === "running" ? "Steer" : "Send"}
        <//>
      </div>
    </div>
  `;
}
