// Routing. The current page is in the URL's fragment, so it survives a reload and needs no route in the service.
import { useEffect, useState } from "./ui.js";

export const link = (page, id) => (id ? `#/${page}/${encodeURIComponent(id)}` : `#/${page}`);
export const navigate = (page, id) => location.assign(link(page, id));

export function useRoute() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const changed = () => setHash(location.hash);
    addEventListener("hashchange", changed);
    changed();
    return () => removeEventListener("hashchange", changed);
  }, []);
  // Valid ids and names contain nothing that gets escaped, so they need no decoding.
  const [, page = "", id, view] = hash.split("/");
  return { page, id, view };
}
