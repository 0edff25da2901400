# The base, dispatched by your Temporal, with a second pool. Put EVERLOOP_VALKEY_URL in the Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - batch
images:
  - name: everloop
    newTag: 0.2.0-fleet
configMapGenerator:
  - name: everloop
    behavior: merge
    literals:
      - EVERLOOP_TEMPORAL_ADDRESS=temporal-frontend.temporal:7233
      - TEMPORAL_NAMESPACE=everloop
