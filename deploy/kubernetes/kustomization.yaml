apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

labels:
  - pairs:
      app.kubernetes.io/name: streamcp

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  # Needs the Prometheus Operator.
  - service-monitor.yaml

# The generated name holds a hash, so a change to the config rolls the pods.
configMapGenerator:
  - name: streamcp
    files: [streamcp.yaml]

# Add newName and newTag for the image that you built and pushed.
images:
  - name: streamcp
