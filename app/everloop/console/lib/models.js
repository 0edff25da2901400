// The models that the tenant may use.
import { useResource } from "./resource.js";

/** Return the models' names, with the service's default first. The list is empty until it has loaded. */
export const useModels = () =>
  useResource((api) => api.get("/catalog/models"), [], { onlyInputs: true }).data?.models ?? [];
