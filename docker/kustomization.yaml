# kubectl apply -k docker, once the Secret linalgd-keys exists. See docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - kubernetes/replicas.yaml
  - kubernetes/scaling.yaml
  - kubernetes/balancer.yaml

# Name the image as the cluster can pull it.
images:
  - name: linalgd
    newName: linalgd
    newTag: latest

configMapGenerator:
  - name: linalgd-balancer
    files:
      - haproxy/haproxy.cfg
      - haproxy/home.lua
      - kubernetes/replicas.cfg
