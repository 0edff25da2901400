# Workers for the agents with "pool": "batch". Copy this folder for each further pool.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base/worker
nameSuffix: -batch
labels:
  - pairs:
      app.kubernetes.io/component: worker-batch
    includeSelectors: true
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env
        value:
          - {name: EVERLOOP_POOLS, value: batch}
          - {name: EVERLOOP_MAX_RUNNING_SENDS, value: "50"}
