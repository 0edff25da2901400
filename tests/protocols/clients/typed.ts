// A user's code on the types that openapi-typescript makes of the document.
import createClient from "openapi-fetch";

import type { components, paths } from "./generated/everloop.js";

type KnownEvent = components["schemas"]["KnownEvent"];

export async function talk(baseUrl: string, agent: string): Promise<void> {
  const client = createClient<paths>({ baseUrl });
  const session = await client.POST("/v1/sessions", { body: { agent } });
  const params = { path: { session_id: session.data!.id } };

  const { data: send } = await client.POST("/v1/sessions/{session_id}/sends", {
    params,
    body: { input: "Hello", stream: false },
  });
  if (send && "output_text" in send) console.log(send.status, send.output_text);

  const { data: frames } = await client.GET("/v1/sessions/{session_id}/events", {
    params: { ...params, query: { follow: false } },
    parseAs: "text",
  });
  for (const [, data] of frames!.matchAll(/^data: (.*)$/gm)) {
    const event: KnownEvent = JSON.parse(data);
    if (event.type === "text.delta") console.log(event.text);
    // @ts-expect-error: only a delta has text.
    if (event.type === "tool.started") console.log(event.text);
  }

  const { error } = await client.GET("/v1/sessions/{session_id}", { params: { path: { session_id: "nobody" } } });
  console.log(error?.code);
}

// @ts-expect-error: a send needs an input.
export const empty: components["schemas"]["NewSend"] = { stream: false };
export const fromLaterRelease: components["schemas"]["Event"] = { type: "new.thing", send_index: 1, more: true };
