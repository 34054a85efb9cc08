# See docs/deploying.md. In this folder:
#   ../make-secrets secrets 'nimbus=*.nimbus.gale.svc,localhost,127.0.0.1' 'supervisor=*.supervisor.gale.svc' \
#       'etcd=*.etcd.gale.svc,127.0.0.1' etcd-client=nimbus
#   put the keys of your bucket in secrets/s3.env, and edit this file
#   kubectl apply --kustomize .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gale
resources: [namespace.yaml, etcd.yaml, nimbus.yaml, supervisor.yaml, network.yaml]

# Build these from deploy/Dockerfile, push them to your own registry, and give each its `newName`.
# As they stand they name a host that cannot exist, so that no node pulls a stranger's `gale`.
images:
  - { name: gale, newName: unpublished.invalid/gale, newTag: 0.1.0 }
  - { name: gale-etcd, newName: unpublished.invalid/gale-etcd, newTag: 0.1.0 }

# A change to any of these replaces the pods that use it, one at a time.
configMapGenerator:
  - name: storage
    literals:
      - STORAGE=s3://YOUR-BUCKET/gale
      - AWS_REGION=us-east-1
      # Add AWS_ENDPOINT for a server other than Amazon's.
secretGenerator:
  - name: storage
    envs: [secrets/s3.env]
  - name: etcd
    files: [secrets/etcd-ca.pem, secrets/etcd.pem, secrets/etcd.key]
  - name: nimbus
    files:
      - secrets/token
      - secrets/read-token
      - secrets/ca.pem
      - secrets/nimbus.pem
      - secrets/nimbus.key
      - secrets/etcd-ca.pem
      - secrets/etcd-client.pem
      - secrets/etcd-client.key
  - name: supervisor
    files: [secrets/token, secrets/ca.pem, secrets/supervisor.pem, secrets/supervisor.key]
