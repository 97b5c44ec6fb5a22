apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../dry-run
  - rbac.yaml
patches:
  - target:
      kind: Deployment
      name: rescheduler
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/1, value: --dry-run=true}
      - {op: replace, path: /spec/template/spec/containers/0/args/1, value: --dry-run=false}
  - target:
      kind: ConfigMap
      name: rescheduler-settings
    patch: |
      - {op: replace, path: /data/dry-run, value: "false"}
