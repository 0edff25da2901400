// The rule that keeps streamed text equal to stored text.
import type { SessionEvent } from "./events.js";

/** The assistant's newest message: what the model has written so far, and then what was stored. */
export class Draft {
  text = "";
  reasoning = "";
  /** Whether the message has been stored. The next delta then begins a new one. */
  isStored = false;

  apply(event: SessionEvent): void {
    if (event.type === "text.delta" || event.type === "reasoning.delta") {
      if (this.isStored) this.#replace("", "", false);
      // A cursor counts code points and a string counts UTF-16 units, so no position is ever worked out from the text.
      this[event.type === "text.delta" ? "text" : "reasoning"] += event.text;
    } else if (event.type === "draft.reset" && !this.isStored) {
      this.#replace("", "", false);
    } else if (event.type === "message.created" && event.message.role === "assistant") {
      this.#replace(event.message.text, event.message.reasoning ?? "", true);
    }
  }

  #replace(text: string, reasoning: string, isStored: boolean): void {
    Object.assign(this, { text, reasoning, isStored });
  }
}
