# kubectl apply -k deploy/kubernetes. See docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [streamer.yaml]

images:
  - {name: streamer, newName: registry.example.com/streamer, newTag: latest} # where you pushed it

configMapGenerator:
  - name: streamer
    files: [config.yaml] # and any includes, lookups and schemas
    # With a steady name, running pods take an edit instead of being replaced.
    options: {disableNameSuffixHash: true}
