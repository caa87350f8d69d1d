# A service account with all that Baton needs in its namespace, and nothing more.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: baton
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: baton
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: baton
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: baton
subjects:
  - kind: ServiceAccount
    name: baton
