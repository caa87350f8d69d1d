# Each replica migrates the database before it starts, one replica at a time. The
# first does the work, and the others find nothing left to do. Needs role.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: baton
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: migrate
          image: my-app:1.0 # yours, with baton copied in
          command: [baton, run, --wait, 30m, migrate, --]
          args: [/app/migrate, up]
          env:
            - {name: BATON_STORE, value: "k8s://"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: web
          image: my-app:1.0
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
